/*
 * What `gc` or `group`, the COORDINATOR, says to each MEMBER of a group, which is a `serve`. Each
 * starts with the greeting. Then the coordinator sends requests, and the member answers each with
 * one reply. Either may be preceded by frames of references. The coordinator ends by closing the
 * channel. A member that fails says why on its own standard error, and ends.
 */
#pragma once

#include "cli/heap/heap.h"

#define GROUP_GREETING "phalloc group\n\032\001"

/* Far longer than a request takes, unless it opens a heap or starts to mark one of terabytes. */
#define DEFAULT_TIMEOUT (600 * PH_SECOND)

enum { FRAME_REQUEST = 1, FRAME_REPLY, FRAME_REFERENCES };

/* In their order. Those from MARK to SWEEP are repeated until the reply says `is_done`. */
enum action {
    OPEN = 1, /* locks the file until the end */
    WAIT,     /* at any time; does nothing, but keeps the member from timing out */
    JOIN,     /* sets the membership */
    CANCEL,
    RESUME, /* the reply has the token of the collection that has been resumed, or 0 */
    BEGIN,
    MARK,    /* is done if only the references of others can lead to more */
    PREPARE, /* ends the marking, counts the garbage, and keeps the snapshot for an undo */
    SWEEP,
    FINISH,
};

struct identified_range {
    uint64_t identity;
    struct ph_heap_range range;
};

struct request {
    uint64_t action;
    uint64_t is_dry_run;             /* for OPEN */
    uint64_t keeps_snapshot;         /* for PREPARE */
    struct ph_membership membership; /* for JOIN */
    /* For RESUME and BEGIN. Only `count` members are sent. */
    uint64_t token, memory, rules, count;
    struct identified_range members[PH_MAX_MEMBERS];
};

struct reply {
    uint64_t is_done;
    /* As OPEN found them. */
    struct identified_range heap;
    struct ph_membership membership;
    uint64_t roots;
    /* Of the collection. */
    uint64_t token, swept_slices, salvaged_pages;
    struct ph_block_total used, reached, unreached, freed, spared;
    char snapshot[PH_SNAPSHOT_NAME_SIZE]; /* for the undo, after FINISH; may be empty */
};

enum {
    REFERENCES_PER_FRAME = PH_MAX_FRAME / sizeof(struct ph_references),
    /* Bounds what the coordinator holds for each member, at 1 MiB. */
    MAX_REFERENCES_PER_REPLY = 16 * REFERENCES_PER_FRAME,
};

/* Returns the group that these identities add up to. */
static inline uint64_t group_of_sum(uint64_t sum) {
    return sum | 1;
}

/* These fail as the channel's functions do. Writing a request or a reply flushes the channel. */

bool write_references(struct ph_channel *channel, const struct ph_references *references,
                      size_t count);
bool write_request(struct ph_channel *channel, const struct request *request);
bool write_reply(struct ph_channel *channel, const struct reply *reply);

/* These check a frame that has been read, and copy its contents. */

bool parse_request(struct ph_channel *channel, struct ph_channel_frame frame,
                   struct request *request);
bool parse_reply(struct ph_channel *channel, struct ph_channel_frame frame, struct reply *reply);
/* Appends to `count` references, up to `limit` in all. */
bool parse_references(struct ph_channel *channel, struct ph_channel_frame frame,
                      struct ph_references *references, size_t *count, size_t limit);

/* Is the member for a file, until the coordinator closes the channel. Returns an exit status. */
int serve(const char *path, struct ph_channel *channel);

/* clang-format off */
#define TIMEOUT_FLAG \
    {"timeout", 0, "TIME", "Give up on a connection that is silent this long; the default is 10min", \
     .value = &heap_flags.timeout}
/* clang-format on */
