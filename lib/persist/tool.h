/*
 * The one interface for tools that work on a heap's file without its program. It hides the pager,
 * the WAL and the disk marker, and shows only plain data. Tools link tool.c; libphalloc does not.
 * A process opens one file, and uses it from one thread.
 *
 * A `snapshot` parameter is a snapshot's name or number, or NULL for the latest commit. After a
 * function has returned false, ph_tool_error says why.
 */
#pragma once

#include "lib/base/channel.h"
#include "lib/persist/collect/progress.h"
#include "lib/persist/heap/membership.h"

struct ph_tool_error {
    const char *path, *reason; /* valid until the next call */
    int code; /* an errno value: EBADMSG for damage, EBUSY for a lock, EXDEV for a mismatch */
};
struct ph_tool_error ph_tool_error(void);

typedef void ph_tool_progress(const char *doing, uint64_t done, uint64_t total);

/* Opens the file without mapping it. A reader can run beside the heap's program. */
bool ph_tool_open(const char *path, bool writable);
void ph_tool_close(void);
const char *ph_tool_absolute_path(void);

/* Inspecting and copying. */

struct ph_tool_info {
    unsigned version;
    uint64_t address, heap_bytes, file_bytes, wal_bytes, snapshots;
    struct ph_file_state state;
    uint64_t identity, origin; /* of the file, and of the heap that it may be a copy of */
    uint64_t received_commit;  /* the sender's number for the last that came from another file */
    struct ph_membership membership;
    bool has_writer, is_collecting;
};
bool ph_tool_describe(const char *snapshot, struct ph_tool_info *info);

struct ph_tool_roots {
    size_t count;
    struct ph_root items[PH_MAX_ROOTS];
};
bool ph_tool_roots(const char *snapshot, struct ph_tool_roots *roots);

/* Checks the latest commit and each snapshot, reporting every fault. Returns the snapshot count. */
size_t ph_tool_verify(void (*report)(void), ph_tool_progress *progress);

/* Visits each block that differs between two states. `progress` may be NULL. */
enum ph_change { PH_ADDED, PH_REMOVED, PH_CHANGED, PH_CHANGES };
typedef void ph_change_visitor(enum ph_change change, uintptr_t address, size_t size);
bool ph_tool_diff(const char *old_snapshot, const char *new_snapshot, ph_change_visitor *visit,
                  ph_tool_progress *progress);

/* Writes one state to a new file, which appears at `path` only when it is whole and durable. */
bool ph_tool_copy(const char *snapshot, const char *path, ph_tool_progress *progress,
                  uint64_t *file_bytes, uint64_t *salvaged_pages);
/* Removes an unfinished copy or new replica, if there is one. Safe in a signal handler. */
void ph_tool_abandon_new_file(void);

/*
 * Sending. The tool keeps the sums of what the receiver has: at first nothing, or what one of the
 * next two functions gives, and then whatever was sent last. Reading them needs no open file.
 */

bool ph_tool_take_sums(const char *snapshot);
bool ph_tool_read_sums(struct ph_channel *channel, const char *name);
/* Reads no more than is needed to tell, and sets no error. */
bool ph_tool_has_sums(struct ph_channel *channel);
bool ph_tool_write_sums(struct ph_channel *channel);
bool ph_tool_send(struct ph_channel *channel, const char *snapshot, bool is_last,
                  ph_tool_progress *progress);
/* Waits for a commit, a signal or the timeout, and moves a reader to the latest commit. */
bool ph_tool_await_commit(uint64_t timeout);

/* Receiving (replicate/receive.h), which opens or creates the file in place of ph_tool_open. */

void ph_tool_receive_start(const char *path, struct ph_channel *channel, bool forces,
                           ph_tool_progress *progress);
struct ph_tool_receipt {
    uint64_t commit, pages;
};
bool ph_tool_receive(struct ph_tool_receipt *receipt);
/* Returns whether a failure may have left the replica at the new commit, as a failed sync can. */
bool ph_tool_is_in_doubt(void);
bool ph_tool_has_received_all(void);
void ph_tool_receive_end(void);

/* Snapshots. Each change is one transaction. */

struct ph_tool_snapshots {
    size_t count;
    uint64_t next_number;
    struct ph_tool_snapshot {
        struct ph_snapshot snapshot;
        uint64_t own_bytes;    /* what dropping only this one would free; set if `measures` */
        bool is_in_use;        /* pinned or open */
    } items[PH_MAX_SNAPSHOTS]; /* oldest first */
};
bool ph_tool_snapshots(bool measures, struct ph_tool_snapshots *list);

bool ph_tool_create_snapshot(const char *name);
bool ph_tool_rename_snapshot(const char *snapshot, const char *name);
bool ph_tool_may_drop_snapshot(const char *snapshot, size_t *index);
bool ph_tool_drop_snapshot(const char *snapshot);
/* Keeps the latest commit as a snapshot, commits the contents of this one, and stores its state. */
bool ph_tool_restore(const char *snapshot, struct ph_file_state *state);
/* Gives unused space back, unless a reader has the file open: the next checkpoint then does so. */
bool ph_tool_shrink(void);

/* Walking: marking from the roots, in steps of about a millisecond, with no change to the file. */

bool ph_tool_walk_start(const char *snapshot, size_t memory, unsigned rules,
                        const struct ph_peers *peers_or_null);
bool ph_tool_walk_step(ph_disk_observer *observer_or_null);

/* What the walk or the collection has found so far. */
struct ph_tool_findings {
    const struct ph_disk_progress *progress;
    const struct ph_root_usage *roots;
    uintptr_t base, address_mask;       /* the mask strips a pointer's tag bits */
    size_t unsent;                      /* how many references await ph_tool_take_references */
    bool is_idle;                       /* only a peer's references can lead to more blocks */
    struct ph_collection_status status; /* this and what follows are zero for a walk */
    bool is_collection, is_resumed, is_sweeping, is_complete;
};
struct ph_tool_findings ph_tool_findings(void);

/* Finds the walk's block at an address. Before the first step, every live block is unreached. */
struct ph_tool_block {
    size_t offset, size; /* both 0 if no run has the address */
    bool is_unreached;
};
struct ph_tool_block ph_tool_block_at(uintptr_t address);

/* Reads the walk's page that holds an offset from the heap's base. */
bool ph_tool_read_page(size_t offset, void *bytes);

/* Collecting (collect/collection.h), which maps the heap in place of ph_tool_open. */

bool ph_tool_map(const char *path);
bool ph_tool_collect_start(size_t memory, unsigned rules, const struct ph_peers *peers_or_null);
bool ph_tool_collect_step(void);
/* Saves the marking, and stops. */
void ph_tool_collect_stop(void);
bool ph_tool_collect_cancel(void);
bool ph_tool_unmap(bool commits);

/* Groups. A walk or collection that has peers marks until ph_tool_end_marking is called. */

bool ph_tool_check_alone(void);
bool ph_tool_set_membership(struct ph_membership membership);
bool ph_tool_take_references(struct ph_references *references, size_t limit, size_t *count);
bool ph_tool_mark_references(struct ph_references references);
void ph_tool_end_marking(void);
