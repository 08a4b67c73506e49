/*
 * The options, and the one table that drives their parsing and the manual (docs/options.md).
 *
 * ph_options holds the defaults from the moment the library is mapped. Start-up overwrites it once,
 * before there is a second thread. From then on only the options that the table calls `live` are
 * written, under ph_options_lock. They are atomic, so reading one needs no lock.
 */
#pragma once

#include "lib/base/text.h"
#include "lib/os/core/compiler.h"
#include "policies/persist/retention.h"

#include <stdatomic.h>
#include <stdint.h>

/* X(variable, field, fixed or live, accepted forms, default, meaning), read by parse_<field>. */
#define PH_OPTIONS(X)                                                                              \
    X(PHALLOC_STATS, stats, fixed, "stderr, a file's path or off", "off",                          \
      "Where to write statistics at exit")                                                         \
    X(PHALLOC_STATS_INTERVAL, stats_interval, fixed,                                               \
      "off or a time from 10ms, such as 10s or 5min", "off", "How often to write them as well")    \
    X(PHALLOC_PROFILE, profile, fixed, "a file's path or off", "off",                              \
      "Where to write a heap profile at exit")                                                     \
    X(PHALLOC_PROFILE_PEAKS, profile_peaks, fixed, "off or on", "off",                             \
      "Writes it at each new peak as well")                                                        \
    X(PHALLOC_PROFILE_SIGNAL, profile_signal, fixed,                                               \
      "off, HUP, USR1, USR2 or a number from 34 to 64", "off", "The signal that asks for it")      \
    X(PHALLOC_SAMPLE, sample, fixed, "auto, on, off or a size up to 1G, such as 64K", "auto",      \
      "How many allocated bytes each sample stands for")                                           \
    X(PHALLOC_HUGE_PAGES, huge_pages, live, "auto, always or never", "auto",                       \
      "When to ask for transparent huge pages")                                                    \
    X(PHALLOC_RETAIN, retain, live, "auto or a size such as 0, 512M or 1.5GiB", "auto",            \
      "The most empty memory to keep for reuse")                                                   \
    X(PHALLOC_IDLE_TRIM, idle_trim, fixed, "off, on or a time from 10ms, such as 30s", "off",      \
      "How long to be idle before returning all empty memory")                                     \
    X(PHALLOC_COMPACT, compact, fixed, "off or on", "off", "Merges sparse pages of small blocks")  \
    X(PHALLOC_LIMIT, limit, live, "off, a size such as 1.5GiB, or 1% to 100%", "off",              \
      "The heap size past which allocation fails")                                                 \
    X(PHALLOC_CHECKS, checks, fixed, "basic or strict", "basic",                                   \
      "How hard to look for a bad free")                                                           \
    X(PHALLOC_GC, gc, fixed, "off, leaks or collect", "off",                                       \
      "What to do about unreachable blocks")                                                       \
    X(PHALLOC_GC_RECLAIM, gc_reclaim, fixed, "growing or all", "growing",                          \
      "Which unreachable blocks from malloc to reclaim")                                           \
    X(PHALLOC_GC_ALLOWANCE, gc_allowance, live, "a size such as 32M or 1.5GiB", "32M",             \
      "How much must be lost before any call site counts as leaking")                              \
    X(PHALLOC_GC_NEVER, gc_never, fixed, "off or a list of libraries and functions", "off",        \
      "Whose blocks never to reclaim")                                                             \
    X(PHALLOC_GC_ONLY, gc_only, fixed, "off or a list of libraries and functions", "off",          \
      "Whose blocks alone to reclaim")                                                             \
    X(PHALLOC_GC_DRY_RUN, gc_dry_run, fixed, "off or on", "off",                                   \
      "Reclaims nothing from malloc, and says what would happen")                                  \
    X(PHALLOC_GC_ROOTS, gc_roots, fixed, "auto or all", "auto",                                    \
      "Whether the program may narrow the search for pointers")                                    \
    X(PHALLOC_GC_BARRIER, gc_barrier, fixed, "auto, dirty-pages, snapshot or none", "auto",        \
      "How a cycle sees the program's writes")                                                     \
    X(PHALLOC_GC_GENERATIONS, gc_generations, live, "auto, on or off", "auto",                     \
      "Whether some cycles look only at new blocks")                                               \
    X(PHALLOC_GC_PAUSE, gc_pause, live, "a time from 10us to 10s, such as 500us or 2ms", "1ms",    \
      "The longest stall to aim for")                                                              \
    X(PHALLOC_GC_UTILIZATION, gc_utilization, live, "a percentage from 1% to 99%", "70%",          \
      "The program's share of every 10 ms")                                                        \
    X(PHALLOC_GC_GROWTH, gc_growth, live, "a percentage from 1% to 10000%", "100%",                \
      "How far the heap may grow over the live data")                                              \
    X(PHALLOC_GC_MIN, gc_min, live, "a size such as 16M or 1.5GiB", "16M",                         \
      "The heap size below which no cycle starts")                                                 \
    X(PHALLOC_GC_LOG, gc_log, fixed, "stderr, a file's path or off", "off",                        \
      "Where to write a line for each cycle")                                                      \
    X(PHALLOC_GC_VERIFY, gc_verify, fixed, "off or on", "off",                                     \
      "Checks each cycle against a full marking")                                                  \
    X(PHALLOC_GC_TEST, gc_test, fixed, "off, poison, move or ignore-free", "off",                  \
      "Makes a collector's mistake show")                                                          \
    X(PHALLOC_LEAKS, leaks, fixed, "stderr, a file's path or off", "stderr",                       \
      "Turns the leak report on, and says where it goes")                                          \
    X(PHALLOC_LEAKS_DEPTH, leaks_depth, live, "a number from 1 to 64", "1",                        \
      "How many callers to record for each block")                                                 \
    X(PHALLOC_LEAKS_EXIT, leaks_exit, fixed, "off or a number from 1 to 255", "off",               \
      "The exit status unless the program is found to have no leaks")                              \
    X(PHALLOC_LEAKS_SIGNAL, leaks_signal, fixed, "off, HUP, USR1, USR2 or a number from 34 to 64", \
      "off", "The signal that asks for a leak report")                                             \
    X(PHALLOC_PERSIST, persist, fixed, "a file's path or off", "off",                              \
      "The file that holds the heap")                                                              \
    X(PHALLOC_PERSIST_INTERVAL, persist_interval, fixed,                                           \
      "off or a time such as 500ms, 30s or 5min", "off", "How often to keep a snapshot of it")     \
    X(PHALLOC_PERSIST_KEEP, persist_keep, fixed, "a number from 0 to 1000", "3",                   \
      "How many nameless snapshots to retain")                                                     \
    X(PHALLOC_PERSIST_MEMORY, persist_memory, fixed, "auto or a size from 4M up", "auto",          \
      "How much of it to hold in memory")

/* The values of the third column, for PH_OPTION_##change. */
enum { PH_OPTION_fixed, PH_OPTION_live };

/* No size that can be typed has this value. */
#define PH_OPTION_UNSET SIZE_MAX

enum ph_huge_pages { PH_HUGE_PAGES_AUTO, PH_HUGE_PAGES_ALWAYS, PH_HUGE_PAGES_NEVER };
enum ph_checks { PH_CHECKS_BASIC, PH_CHECKS_STRICT };
enum ph_gc_mode { PH_GC_OFF, PH_GC_LEAKS, PH_GC_COLLECT };
enum ph_gc_reclaim { PH_RECLAIM_GROWING, PH_RECLAIM_ALL };
enum ph_gc_roots { PH_GC_ROOTS_AUTO, PH_GC_ROOTS_ALL };
/* A barrier that cannot be used falls back on the next. */
enum ph_barrier {
    PH_BARRIER_AUTO,
    PH_BARRIER_DIRTY_PAGES,
    PH_BARRIER_SNAPSHOT,
    PH_BARRIER_NONE,
    PH_BARRIERS
};
enum ph_generations { PH_GENERATIONS_AUTO, PH_GENERATIONS_ON, PH_GENERATIONS_OFF };
/* Every test mode poisons. */
enum ph_gc_test { PH_GC_TEST_OFF, PH_GC_TEST_POISON, PH_GC_TEST_MOVE, PH_GC_TEST_IGNORE_FREE };

/* Poisoned memory looks like neither text, nor a small number, nor an address. */
enum { PH_POISON = 0xdb };

enum { PH_MAX_GROWTH_PERCENT = 10000, PH_MAX_LEAK_DEPTH = 64 };

/* A sample costs a few microseconds, so at this spacing a busy program loses under 1%. */
enum { PH_DEFAULT_SAMPLE = 256 * 1024 };

struct ph_destination {
    enum { PH_DESTINATION_NONE, PH_DESTINATION_STDERR, PH_DESTINATION_FILE } kind;
    /* Points into the environment, which programs overwrite to set their title: copy it early. */
    struct ph_text path;
};

struct ph_options {
    struct ph_destination stats;
    uint64_t stats_interval; /* in nanoseconds; 0: none */
    struct ph_destination profile;
    bool profile_peaks;
    bool compact;
    int profile_signal; /* 0: none */
    size_t sample;      /* 0: no sampling */
    bool sample_is_chosen;
    _Atomic enum ph_huge_pages huge_pages;
    _Atomic size_t retain; /* PH_OPTION_UNSET: automatic (policies/heap/retain.h) */
    uint64_t idle_trim;    /* in nanoseconds; 0: never */
    _Atomic size_t limit;  /* PH_OPTION_UNSET: none; never 0 */
    enum ph_checks checks;
    enum ph_gc_mode gc;
    bool gc_is_chosen;
    enum ph_gc_reclaim gc_reclaim;
    _Atomic size_t gc_allowance;
    bool has_gc_never, has_gc_only; /* the lists are the options' texts */
    bool gc_dry_run;
    enum ph_gc_roots gc_roots;
    enum ph_barrier gc_barrier;
    _Atomic enum ph_generations gc_generations;
    _Atomic uint64_t gc_pause;     /* in nanoseconds */
    _Atomic size_t gc_utilization; /* in percent */
    struct ph_destination gc_log;
    bool gc_verify;
    _Atomic size_t gc_growth; /* in percent */
    _Atomic size_t gc_min;
    atomic_bool gc_min_is_chosen;
    enum ph_gc_test gc_test;
    struct ph_destination leaks;
    bool leaks_is_chosen;
    bool finds_leaks; /* under PHALLOC_GC=leaks, or `collect` with an option that asks for it */
    _Atomic size_t leaks_depth;
    size_t leaks_exit;         /* 0: the program's own */
    int leaks_signal;          /* 0: none */
    struct ph_text persist;    /* empty: none. It points into the environment too */
    uint64_t persist_interval; /* in nanoseconds; 0: none */
    size_t persist_keep;
    size_t persist_memory; /* 0: a quarter of what the process may have */
    const char *home;      /* HOME in the environment, or NULL */
};

#define PH_DEFAULT_OPTIONS                                                                         \
    {                                                                                              \
        .retain = PH_OPTION_UNSET, .limit = PH_OPTION_UNSET, .gc_growth = 100, .gc_min = 16 << 20, \
        .gc_pause = 1000000, .gc_utilization = 70, .leaks.kind = PH_DESTINATION_STDERR,            \
        .leaks_depth = 1, .gc_allowance = 32 << 20, .persist_keep = PH_DEFAULT_KEPT                \
    }

extern PH_HIDDEN struct ph_options ph_options;

const char *ph_barrier_name(enum ph_barrier barrier);

/*
 * Parses the PHALLOC_ variables of an environment, which may be NULL. A bad value or an unknown
 * name changes nothing and costs one line on standard error. An empty value is as good as none.
 * False if there were no such variables. Unless PHALLOC_GC is set, an option that asks for a leak
 * report turns that on, and a dry run turns `collect` on.
 */
bool ph_options_read(struct ph_options *options, char *const *environment);

/* A row of the table. */
struct ph_option {
    const char *name, *accepted, *fallback;
    bool is_live;
    bool (*parse)(struct ph_text value, struct ph_options *options);
};

/* Returns the option whose variable has this name, or NULL. */
const struct ph_option *ph_option_find(struct ph_text name);

/* After start-up, the next two need ph_options_lock. */

/* Changes ph_options, unless the value is bad. An empty one means the default. */
bool ph_option_set(const struct ph_option *option, const char *value);

/* Returns the text that an option was last given, or its default. */
const char *ph_option_text(const struct ph_option *option);

/* Sets PHALLOC_GC_GROWTH and PHALLOC_GC_MIN by number. */
void ph_options_set_pacing(size_t growth_percent, size_t min_bytes);
