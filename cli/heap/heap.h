/* What the subcommands of `phalloc heap` share. Any failure here ends the process. */
#pragma once

#include "cli/common/command.h"
#include "cli/common/print.h"
#include "lib/persist/tool.h"

#include <stdlib.h>

/*
 * EXIT_NO answers a question with no: two states differ, or a block is unreachable. EXIT_MISMATCH:
 * a stream does not fit its replica, or some heaps are not their whole group.
 */
enum { EXIT_DAMAGED = 3, EXIT_BUSY, EXIT_NO, EXIT_MISMATCH };

/* The flags that several subcommands have. */
extern struct heap_flags {
    bool dry_run, past_end, no_past_end, aligned;
    const char *snapshot, *memory, *timeout;
} heap_flags;

/* clang-format off */
#define DRY_RUN_FLAG \
    {"dry-run", 'n', NULL, "Say what would go, and change nothing", .is_set = &heap_flags.dry_run}
#define SNAPSHOT_FLAG \
    {"snapshot", 's', "SNAPSHOT", "Take this snapshot instead of the latest commit", \
     .value = &heap_flags.snapshot}
#define MARKING_FLAGS \
    {"memory", 'm', "SIZE", "Use about this much memory; the default is 64M", \
     .value = &heap_flags.memory}, \
    {"past-end", .meaning = "Let a pointer just past a block keep it; the default", \
     .is_set = &heap_flags.past_end}, \
    {"no-past-end", .meaning = "Take such a pointer for one to the next block alone", \
     .is_set = &heap_flags.no_past_end}, \
    {"aligned", .meaning = "Count only pointers that lie at multiples of 8", \
     .is_set = &heap_flags.aligned}
/* clang-format on */

/* The values of MARKING_FLAGS. The rules are a set of enum ph_disk_rule. */
unsigned rule_flags(void);
size_t memory_flag(void);
/* The value of a flag that sets `timeout`, in nanoseconds; 0 for none. */
uint64_t timeout_flag(uint64_t otherwise);

/* Has exit and the usual signals remove a copy or a replica that is not whole yet. */
void guard_new_file(void);

/* Prints the tool's error with a suffix, and returns the exit status for that error. */
int complain(const char *suffix);
/* Exits with the tool's error unless a call has succeeded. */
void must(bool succeeded);

/* Escapes a name for a terminal. Use it as shown(name).text. */
struct shown_text {
    char text[4 * PH_ROOT_NAME_SIZE + 1];
};
struct shown_text shown(const char *name);

/* Formats a time as ISO 8601, in UTC. */
struct time_text {
    char text[sizeof "-2147483648-12-31T23:59:59Z"];
};
struct time_text time_text(uint64_t nanoseconds);

#define BYTES(bytes) size_text((double)(bytes)).text

json_t *json_count(uint64_t count);
/* Returns a string, since a JSON number cannot be trusted with 64 bits. */
json_t *json_address(uintptr_t address);
json_t *json_group(struct ph_membership membership);
json_t *json_total(struct ph_block_total total);
/* Prints a line such as "garbage  12 blocks, 1.5 KiB". */
void print_total(const char *label, struct ph_block_total total);
#define LABEL "%-16s"

/* Draws a bar on standard error, if that is a terminal. Frequent calls are cheap. */
void show_progress(const char *doing, uint64_t done, uint64_t total);
void hide_progress(void);

/* Walking the open file from its roots, as the flags say (walk.c). */
struct ph_tool_findings start_walk(void);
void finish_walk(void);
void show_marking_progress(void);

/* These report on a finished walk or collection. */
void print_findings(bool in_detail);
json_t *json_findings(void);
int findings_status(void);
