/*
 * The barrier `dirty-pages` marks in ROUNDS while the program runs. A round has three parts:
 *
 *   1. CLEAR the dirty bits: list the dirty pages, and write-protect them (lib/mark/dirty_set.h).
 *   2. SYNC the mark table with the heap (lib/mark/table_sync.h). New blocks start unreached.
 *   3. SCAN the marked blocks and roots on the listed pages, and all that they lead to.
 *
 * The marker process scans. Assists do the other two parts in short increments: syncing needs the
 * heap's locks, and clearing from another processor would keep interrupting the program.
 *
 * The order makes this sound. A pointer that was stored before (1) leads to a block that (2) has
 * put in the table, and (3) sees it. A later store leaves its page dirty for the next round.
 *
 * Once rounds are short, a pause syncs the table and scans the dirty pages, the registers and the
 * untracked roots. If that pause passes its deadline, the program resumes, the marker process scans
 * the rest, and the rounds go on. If rounds stop getting shorter or pauses keep failing, the pacer
 * slows the program until the marking ends. Only if that does not help do deadlines lengthen.
 *
 * A major cycle starts by unmarking every block. A minor cycle does not: what the last cycle marked
 * is the old generation, and the pages that have been written since are the remembered set.
 */
#include "lib/base/options.h"
#include "lib/gc/mode/marking.h"
#include "lib/heap/thread/thread.h"
#include "lib/mark/candidates.h"
#include "lib/mark/dirty_set.h"
#include "lib/mark/table_sync.h"
#include "lib/os/core/clock.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/process/task.h"
#include "policies/gc/rounds.h"
#include "policies/gc/weak.h"

/* Syncing or unmarking this many runs takes tens of microseconds. */
enum { RUNS_PER_SYNC = 32, RUNS_PER_YIELD = 512 };

#define TRACKER_CLOSED "the program has closed its descriptor"

static struct ph_space *const space = &ph_primary_space;
static struct ph_mark_table *const table = &ph_main_mark_table;

/* While the marker process has a job, `state` and `rounds` belong to it. */
static struct {
    struct ph_dirty_set dirty_set;
    struct ph_metadata_mapping marker_storage; /* a struct ph_marker must not be in a root */
    bool has_marks;                            /* the mark table is as a finished marking left it */
} state;

/* Each stage leads to the next, unless noted. A marking starts at one of the first three. */
enum stage {
    OPENING,    /* a pause opens the tracker */
    PRESYNCING, /* new blocks enter the table before the first round */
    CLEARING,   /* each round starts here */
    SYNCING,
    SCANNING,       /* back to CLEARING until the rounds have converged */
    STOPPING,       /* a pause ends the marking, or leaves the rest to SCANNING at its deadline */
    STOPPING_EARLY, /* `must_finish` has cut a round short, so the pause has to end the marking */
};

/* The progress of the marking that is under way. */
static struct rounds {
    enum stage stage;
    bool is_initial;   /* this is the first round of a major cycle */
    bool is_leftover;  /* this round scans what a pause had no time for */
    bool will_suffice; /* the program is slowed and all blocks are tracked, so little gets dirty */
    bool cannot_read;  /* the marker process could not open the memory */
    size_t synced_to;  /* a slice */
    size_t pauses;     /* that have failed to end the marking */
    size_t root_bytes; /* that the initial round read */
    size_t used_bytes, unreached_bytes; /* before and after that round */
    size_t dirty_bytes;                 /* that earlier rounds have scanned */
    uint64_t time, last_time; /* the processor time of this round's scan and of the one before */
} rounds;

static void enter(struct ph_marking *marking, enum stage stage) {
    rounds.stage = stage;
    marking->next = stage == OPENING || stage >= STOPPING ? PH_STEP_PAUSE
                    : stage == SCANNING                   ? PH_STEP_AWAIT_MARKER
                                                          : PH_STEP_INCREMENT;
}

/* The job of the marker process. */

static void unmark_all(void) {
    size_t slice = 0, count = 0;
    for (const struct ph_mark_entry *entry; (entry = ph_mark_table_next_run(table, &slice));) {
        ph_mark_table_unmark(table, entry);
        if (++count % RUNS_PER_YIELD == 0)
            ph_marker_process_yield();
    }
}

static void scan(void *context) {
    struct ph_marker *marker = context;
    struct ph_page_reader pages;
    ph_page_reader_open(&pages);
    rounds.cannot_read = pages.mem_fd < 0 || !pages.pagemap.has_scan_ioctl;
    if (rounds.cannot_read)
        return;
    pages.catches_faults = pages.program_is_running = true;
    if (rounds.is_initial) {
        unmark_all();
        if (ph_options.gc_test != PH_GC_TEST_MOVE) /* whose notes are vast, and mostly unused */
            ph_candidates_fault_in(ph_marker_process_yield);
    }
    ph_mark_prepare(marker, &pages, &state.dirty_set.scan_ranges);
    ph_dirty_set_turn_grey(&state.dirty_set, ph_marker_process_yield);
    ph_weak_mark(marker, PH_WITHIN_BUDGET);
    ph_vector_clear(&state.dirty_set.scan_ranges);
    if (rounds.is_initial) {
        rounds.root_bytes = ph_load(&marker->root_bytes);
        ph_marker_process_yield();
        rounds.unreached_bytes = ph_unreached_bytes(table);
    }
    /* Each job has a new process, so its processor time is this scan's. */
    rounds.time = ph_process_cpu_time(0);
    ph_weak_sift(marker, !ph_round_was_short(ph_options.gc_pause, rounds.time));
}

static void start_scan(struct ph_marking *marking) {
    const size_t pages = (state.dirty_set.bytes - rounds.dirty_bytes) / ph_page_size();
    rounds.dirty_bytes = state.dirty_set.bytes;
    if (rounds.is_initial)
        rounds.used_bytes = ph_used_bytes(space);
    enter(marking, SCANNING);
    marking->is_urgent = !rounds.is_initial && !rounds.is_leftover &&
                         ph_round_may_be_last(ph_options.gc_pause, pages);
    if (!ph_dirty_set_reserve(&state.dirty_set))
        marking->pause.skip = PH_SKIP_FOR_MEMORY;
    else if (!ph_marker_process_start(PH_MARKER_SHARES_MEMORY, scan, state.marker_storage.data))
        marking->barrier_failure = "the marker process cannot be started";
}

static void end_scan(struct ph_marking *marking) {
    const bool is_short =
        ph_round_was_short(ph_options.gc_pause, rounds.time) || rounds.will_suffice;
    const bool has_levelled =
        !rounds.is_leftover && !is_short && ph_rounds_have_levelled(rounds.time, rounds.last_time);
    const bool has_converged =
        !rounds.is_leftover && (is_short || (has_levelled && marking->is_outrun));
    marking->is_outrun |= has_levelled;
    rounds.last_time = rounds.is_leftover ? UINT64_MAX : rounds.time;
    rounds.is_initial = rounds.is_leftover = rounds.will_suffice = false;
    marking->is_urgent &= has_converged;
    enter(marking, has_converged ? STOPPING : CLEARING);
    if (rounds.cannot_read)
        marking->barrier_failure = "the marker process cannot read the memory";
}

/* The increments. */

static void clear_some_pages(void *argument, uintptr_t stack_pointer) {
    (void)stack_pointer;
    struct ph_marking *marking = argument;
    const uint64_t end = ph_now() + PH_MIN_QUANTUM;
    enum ph_clear_result result;
    do
        result = ph_dirty_set_test_and_clear(&state.dirty_set, rounds.is_initial);
    while (result == PH_CLEARED_SOME && ph_now() < end);
    if (result == PH_CLEARED_SOME)
        return;
    ph_weak_hand_over();
    if (result == PH_CLEAR_NO_MEMORY ||
        !ph_dirty_set_list_roots(&state.dirty_set, rounds.is_initial) ||
        !ph_stacks_withhold_listed(&state.dirty_set, &(size_t){0}))
        marking->pause.skip = PH_SKIP_FOR_MEMORY;
    enter(marking, SYNCING);
}

/* Switches stacks, since the pages' addresses would keep garbage alive if left on this thread's. */
static void clear_dirty_bits(struct ph_marking *marking) {
    if (!ph_tracking_is_open(marking->tracking)) {
        marking->barrier_failure = TRACKER_CLOSED;
        return;
    }
    const uint64_t mask = ph_signals_block();
    if (!ph_call_on_unscanned_stack(clear_some_pages, marking))
        marking->pause.skip = PH_SKIP_FOR_MEMORY;
    ph_signals_restore(mask);
}

/* Syncs some runs, and returns whether the table has caught up with the heap. */
static bool sync_table(struct ph_marking *marking) {
    const uint64_t start = ph_now();
    ph_lock_allocator();
    /* With thousands of arenas, short increments would spend most of their time on the locks. */
    const uint64_t now = ph_now(), end = now + ph_max(PH_MIN_QUANTUM, now - start);
    do {
        if (!ph_mark_table_sync(table, &rounds.synced_to, RUNS_PER_SYNC))
            marking->pause.skip = PH_SKIP_FOR_MEMORY;
    } while (!marking->pause.skip.reason && rounds.synced_to < table->slices && ph_now() < end);
    ph_unlock_allocator();
    if (rounds.synced_to < table->slices || marking->pause.skip.reason)
        return false;
    rounds.synced_to = 0;
    return true;
}

/*
 * Makes the first round write-protect the pages of new blocks too. A slice is otherwise tracked
 * only after a block in it has been scanned, and so every new block that survives is scanned twice.
 */
static void track_new_blocks(void) {
    for (size_t slice = 0; slice < table->slices; slice++) {
        const struct ph_mark_entry *entry = ph_mark_entry(table, slice);
        if (entry->has_pointers && !*ph_track_mode(table, slice))
            ph_set_track_mode(table, ph_slice_bytes(slice), 1,
                              entry->size ? PH_TRACK_DENSE : PH_TRACK_SPARSE);
    }
}

/* The pause that opens the tracker. */

static void open_in_pause(struct ph_mark_pause *pause) {
    struct ph_marking *marking = ph_marking_of(pause);
    marking->barrier_failure = ph_tracking_open(marking->tracking, pause);
    if (marking->barrier_failure || !ph_weak_enter_pause(pause))
        return;
    ph_vector_clear(&state.dirty_set.tracked);
    if (!ph_dirty_set_partition_roots(&state.dirty_set, pause->roots))
        pause->skip = PH_SKIP_FOR_MEMORY;
    ph_vector_clear(&state.dirty_set.scan_ranges);
}

/* The pause that makes the last round. */

/* Marks the blocks in which the program has protected or remapped pages, so that they are kept. */
static void mark_altered_blocks(struct ph_marker *marker, const ph_range_vector *altered) {
    PH_FOR_EACH_ITEM (range, altered) {
        for (uintptr_t at = range->from; at < range->to;) {
            const struct ph_mark_entry *entry =
                ph_mark_entry(table, ph_slice_of(space, (const void *)at));
            const uintptr_t next = entry->size ? at + PH_MIN_MPROTECT_SIZE
                                               : ph_round_down(at, PH_SLICE_SIZE) + PH_SLICE_SIZE;
            ph_mark_pointer(marker, (const void *)at);
            /* An address in the last `lead` bytes would count as a pointer to the next block. */
            ph_mark_pointer(marker, (const void *)(ph_min(next, range->to) - 1 - entry->lead));
            at = next;
        }
    }
}

/* Marks from the untracked roots, and drops the blank ones so that later rounds skip them. */
static void mark_untracked_roots(struct ph_marker *marker, ph_scan_range_vector *untracked,
                                 const struct ph_page_reader *pages) {
    size_t kept = 0;
    PH_FOR_EACH_ITEM (range, untracked)
        if (ph_mark_range(marker, pages, *range))
            untracked->items[kept++] = *range;
    ph_vector_set_count(untracked, kept);
}

/* Scans the dirty pages and all that they lead to. Returns false if the deadline came first. */
static bool scan_in_pause(struct ph_marking *marking, size_t written_stacks) {
    struct ph_dirty_set *dirty_set = &state.dirty_set;
    const bool is_last = marking->must_finish || rounds.stage == STOPPING_EARLY ||
                         rounds.pauses >= PH_MAX_FINAL_PAUSES;
    const uint64_t target = ph_final_pause_target(ph_options.gc_pause, rounds.pauses);
    marking->has_overrun = is_last || target > ph_options.gc_pause;
    const bool is_listed = ph_dirty_set_find(
        dirty_set, is_last ? SIZE_MAX : ph_max_pages_in_pause(target) * ph_page_size());
    if (!is_listed && is_last)
        marking->pause.skip = PH_SKIP_FOR_MEMORY;
    ph_dirty_set_reserve(dirty_set);
    ph_dirty_set_turn_grey(dirty_set, NULL);
    return is_listed && (is_last || ph_stacks_may_fit(written_stacks, target)) &&
           ph_weak_mark(state.marker_storage.data,
                        is_last ? PH_NO_DEADLINE : ph_mark_pause_deadline(&marking->pause, target));
}

static void finish_in_pause(struct ph_mark_pause *pause) {
    struct ph_marking *marking = ph_marking_of(pause);
    struct ph_marker *marker = state.marker_storage.data;
    marking->barrier_failure =
        ph_tracking_is_open(marking->tracking) ? ph_tracking_check(pause) : TRACKER_CLOSED;
    if (marking->barrier_failure || !ph_weak_enter_pause(pause))
        return;
    size_t written_stacks = 0;
    if (!ph_mark_table_sync_stopped(table) ||
        !ph_dirty_set_partition_roots(&state.dirty_set, pause->roots) ||
        !ph_stacks_withhold_listed(&state.dirty_set, &written_stacks) ||
        !ph_stacks_withhold_untracked(&state.dirty_set)) {
        pause->skip = PH_SKIP_FOR_MEMORY;
        return;
    }
    /* This pause has not searched for guard pages, so long blocks are read as if they may fault. */
    struct ph_page_reader racing = *pause->pages;
    racing.program_is_running = true;
    ph_mark_prepare(marker, &racing, &state.dirty_set.scan_ranges);
    ph_mark_roots_outside_ranges(pause, marker);
    mark_altered_blocks(marker, &pause->roots->altered);
    mark_untracked_roots(marker, &state.dirty_set.untracked, pause->pages);
    if (!scan_in_pause(marking, written_stacks) || !ph_verify_mark(marking))
        return;
    ph_verify_compare(marking, marker);
    ph_mark_pause_count_bytes(pause, marker);
    pause->root_bytes = rounds.root_bytes;
    marking->first_marked_bytes = ph_excess(rounds.used_bytes, rounds.unreached_bytes);
    marking->grown_bytes = ph_excess(pause->used_bytes, rounds.used_bytes);
    marking->faulted_pages = state.dirty_set.faulted_bytes / ph_page_size();
    if (ph_weak_process(pause, marker, !marking->must_finish, &marking->weak) &&
        ph_evacuate(pause, table, true))
        marking->table = table;
}

static void try_to_finish(struct ph_marking *marking) {
    marking->pause.on_roots_found = finish_in_pause;
    ph_mark_pause_run(&marking->pause);
    if (marking->pause.skip.reason || marking->barrier_failure)
        return;
    if (marking->table && ph_evacuation_has_more() && !marking->must_finish &&
        marking->pause.used_bytes < marking->moves_until_use) {
        /* Another round and another pause complete the marking again, and move more. */
        marking->table = NULL;
        rounds.pauses = 0;
        rounds.last_time = UINT64_MAX;
        enter(marking, CLEARING);
    } else if (marking->table) {
        state.has_marks = true;
        marking->next = PH_STEP_NONE;
    } else {
        rounds.is_leftover = true;
        marking->is_outrun |= ++rounds.pauses >= PH_PAUSES_BEFORE_SLOWING;
        start_scan(marking);
    }
}

/* The state machine. */

static void step(struct ph_marking *marking) {
    if (marking->next == PH_STEP_INCREMENT && marking->must_finish && !rounds.is_initial) {
        enter(marking, STOPPING_EARLY);
        return;
    }
    switch (rounds.stage) {
    case OPENING:
        marking->pause.on_roots_found = open_in_pause;
        ph_mark_pause_run(&marking->pause);
        enter(marking, PRESYNCING);
        break;
    case PRESYNCING:
        if (sync_table(marking)) {
            track_new_blocks();
            enter(marking, CLEARING);
        }
        break;
    case CLEARING:
        clear_dirty_bits(marking);
        break;
    case SYNCING:
        if (sync_table(marking))
            start_scan(marking);
        break;
    case SCANNING:
        end_scan(marking);
        break;
    case STOPPING:
    case STOPPING_EARLY:
        try_to_finish(marking);
    }
}

void ph_dirty_pages_start(struct ph_marking *marking) {
    const bool must_open = !ph_tracking_is_open(marking->tracking);
    /* Another mode, or a leak report, may have used the table since the last marking. */
    const bool must_rebuild = must_open || !state.has_marks || !table->is_incremental ||
                              table->traced_kinds != marking->pause.traced_kinds;
    if (must_open)
        ph_tracking_close(marking->tracking);
    if (must_rebuild)
        ph_mark_table_clear(table, space, marking->pause.traced_kinds, true);
    marking->step = step;
    marking->is_minor &= !must_rebuild;
    state.has_marks = false;
    ph_weak_begin(marking->is_minor);
    rounds = (struct rounds){.is_initial = !marking->is_minor, .last_time = UINT64_MAX};
    const bool presyncs = must_rebuild || marking->expects_survivors;
    rounds.will_suffice = presyncs && marking->is_outrun;
    enter(marking, must_open ? OPENING : presyncs ? PRESYNCING : CLEARING);
    ph_dirty_set_reset(&state.dirty_set, table, &marking->tracking->tracker,
                       &marking->tracking->pagemap);
    if (ph_metadata_grow(&state.marker_storage, sizeof(struct ph_marker)) &&
        ph_marker_init(state.marker_storage.data, table))
        ph_workers_reserve(state.marker_storage.data);
    else
        marking->pause.skip = PH_SKIP_FOR_MEMORY;
}
