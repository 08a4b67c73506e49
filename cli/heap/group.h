/*
 * The coordinator of a GROUP: heaps that may point into each other, and so are collected together.
 *
 *   1. Every member takes its file's writer lock, and keeps it. Once all have replied, no program
 *      can be changing any of them, so their latest commits are a consistent cut.
 *   2. Each pins that commit, under one token. Garbage in a consistent cut stays garbage, whatever
 *      programs do later. So if all still have the same token, they resume instead.
 *   3. In rounds, each marks and returns the remote references that it has newly met, and is given
 *      those of the round before. The marking ends with a round in which all are idle and none has
 *      returned any, since nothing is then in transit.
 *   4. All keep their snapshots for an undo. Only then do they sweep.
 *
 * The coordinator keeps nothing of its own, and the members save by themselves (remote_set.h).
 *
 * A function that returns an int gives 0, or reports a failure and gives an exit status.
 */
#pragma once

#include "cli/heap/protocol.h"

#include <sys/types.h>

struct member {
    const char *name; /* its file or its command */
    pid_t process;    /* 0 once it has ended */
    struct ph_channel channel;
    bool is_asked; /* in this round */
    struct reply reply;
    struct ph_references references[MAX_REFERENCES_PER_REPLY]; /* that came with the reply */
    size_t count;
};

struct group {
    size_t count;
    struct member *members[PH_MAX_MEMBERS];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name to declare */
#define FOR_EACH_MEMBER(each, group)                                \
    for (struct member *const *each##_at = (group)->members, *each; \
         each##_at < (group)->members + (group)->count && (each = *each##_at); each##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Reaching the members (members.c). */

void add_remote_member(const char *command);
bool has_remote_members(void);
/* clang-format off */
#define MEMBER_FLAGS \
    {"remote", 'r', "COMMAND", "Add a heap that this shell command serves; may be repeated", \
     .take = add_remote_member}, \
    TIMEOUT_FLAG
/* clang-format on */

/* Starts a process for each file, and each remote member. */
struct group *start_members(char **files);
/* Ends them. Returns `status`, or if that is 0 the first failure among theirs. */
int end_members(struct group *group, int status);

/* Greets all members, and has them open their files. */
int open_members(struct group *group, bool is_dry_run);

/* Has the members whose `is_asked` is set work on a request side by side, and reads the replies. */
int ask(struct group *group, const struct request *request);
/* Sends a member those of the references of the last round that lie in its heap. */
int forward_references(const struct group *group, struct member *member);

/* Membership (group.c). */

/* Checks that the members could be one group, with their own groups whole among them; or are. */
int check_members(const struct group *group, bool must_be_joined);

/* Collecting (group_gc.c). */

struct group_settings {
    size_t memory;
    unsigned rules;
    bool is_dry_run, keeps_snapshots;
};
int collect_group(struct group *group, struct group_settings settings);
int cancel_group(struct group *group);
