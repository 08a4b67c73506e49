/* What the subcommands of `phalloc heap` share. Whatever fails here ends the process. */
#pragma once

#include "cli/common/command.h"
#include "cli/common/print.h"
#include "lib/persist/collect/disk_marker.h"

#include <stdlib.h>

/* The last is for a question whose answer is no: two states differ, or a block is unreachable. */
enum { EXIT_DAMAGED = 3, EXIT_BUSY, EXIT_NO };

#define HEAP_COMMANDS(X) \
    X(info) X(verify) X(snapshots) X(diff) X(restore) X(prune) X(copy) X(gc) X(dump)

#define DECLARE_COMMAND(name) extern const struct command heap_##name##_command;
HEAP_COMMANDS(DECLARE_COMMAND)
#undef DECLARE_COMMAND

/* The flags that several of them have. */
extern struct heap_flags {
    bool json, dry_run, past_end, no_past_end, aligned;
    const char *snapshot, *memory;
} heap_flags;

#define JSON_FLAG \
    { "json", .meaning = "Print JSON", .is_set = &heap_flags.json }
#define DRY_RUN_FLAG                                                        \
    {                                                                       \
        "dry-run", 'n', .meaning = "Say what would go, and change nothing", \
                        .is_set = &heap_flags.dry_run                       \
    }
#define SNAPSHOT_FLAG                                                                   \
    {                                                                                   \
        "snapshot", 's', "SNAPSHOT", "Take this snapshot instead of the latest commit", \
            .value = &heap_flags.snapshot                                               \
    }
#define MEMORY_FLAG                                                              \
    {                                                                            \
        "memory", 'm', "SIZE", "Use about this much memory; the default is 64M", \
            .value = &heap_flags.memory                                          \
    }
#define PAST_END_FLAG                                                                  \
    {                                                                                  \
        "past-end", .meaning = "Let a pointer just past a block keep it; the default", \
                    .is_set = &heap_flags.past_end                                     \
    }
#define NO_PAST_END_FLAG                                                                 \
    {                                                                                    \
        "no-past-end", .meaning = "Take such a pointer for one to the next block alone", \
                       .is_set = &heap_flags.no_past_end                                 \
    }
#define ALIGNED_FLAG                                                            \
    {                                                                           \
        "aligned", .meaning = "Count only pointers that lie at multiples of 8", \
                   .is_set = &heap_flags.aligned                                \
    }

/* A set of enum ph_disk_rule. */
unsigned rule_flags(void);
size_t memory_flag(void);

/* These say what is wrong with the file, and return the status for that or exit with it. */
int complain_of(const char *path, const struct ph_error *error);
_Noreturn void give_up_on(const char *path, const struct ph_error *error);

/* The one file that the command is about, with its history indexed. */
struct ph_pager *open_heap(const char *path, bool writable);
extern const char *heap_path;

/* Gives up on that file unless the call has succeeded. */
static inline void must(bool succeeded, const struct ph_error *error) {
    if (!succeeded)
        give_up_on(heap_path, error);
}

/* A name as a terminal can show it. Use it as shown(name).text. */
struct shown_text {
    char text[4 * PH_ROOT_NAME_SIZE + 1];
};
struct shown_text shown(const char *name);

/* In UTC, as ISO 8601 has it. */
struct time_text {
    char text[sizeof "-2147483648-12-31T23:59:59Z"];
};
struct time_text time_text(uint64_t nanoseconds);

#define BYTES(bytes) size_text((double)(bytes)).text

json_t *json_count(uint64_t count);
/* A string, since a JSON number cannot be trusted with 64 bits. */
json_t *json_address(uintptr_t address);
json_t *json_amount(struct ph_block_total tally);
/* A line such as "garbage  12 blocks, 1.5 KiB". */
void print_amount(const char *label, struct ph_block_total tally);
#define LABEL "%-16s"

/* A bar on standard error, if that is a terminal. It may be called often. */
void show_progress(const char *doing, uint64_t done, uint64_t total);
void hide_progress(void);

/* heap_tour.c */

/* A tour that changes nothing, of the open file as the flags say. */
struct ph_disk_marker *start_tour(struct ph_pager *pager);
void finish_tour(struct ph_disk_marker *marker);
void show_tour_progress(const struct ph_disk_marker *marker);

/* What a tour that is done has found. */
void print_findings(const struct ph_disk_marker *marker, bool in_detail);
json_t *json_findings(const struct ph_disk_marker *marker);
