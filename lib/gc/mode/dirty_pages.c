/*
 * The barrier `dirty-pages`. It marks in ROUNDS while the program runs, each of three parts:
 *
 *   1. TAKE the dirty pages: list them and make them clean (lib/mark/dirty_set.h).
 *   2. DRAW: bring the chart up to date (lib/mark/table_sync.h). New blocks are unreached.
 *   3. SCAN the marked blocks and roots on those pages, and all that they lead to.
 *
 * The deputy scans. The other two are short chores for a thread that allocates: drawing needs the
 * heap's locks, and taking on another processor would cost the program more in interruptions.
 *
 * The order is what makes it sound. A pointer that was stored before (1) is to a block that (2) has
 * charted, and (3) sees it. One that is stored later leaves its page dirty for the next round.
 *
 * Once rounds are short, or stop getting shorter, the next is made in a pause, with the registers
 * and the loose roots. If that passes its deadline the rounds go on; the last attempt has none.
 *
 * A major cycle starts by unmarking every block. A minor one does not: what the last cycle marked
 * is old, and the pages that have been written since are the remembered set.
 */
#include "lib/gc/mode/tracking.h"
#include "lib/gc/mode/verify.h"
#include "lib/gc/weak/weak.h"
#include "lib/heap/thread/thread.h"
#include "lib/mark/dirty_set.h"
#include "lib/mark/ranges.h"
#include "lib/mark/table_sync.h"
#include "lib/os/core/clock.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/process/task.h"
#include "policies/gc/utilization.h"

enum {
    MAX_ATTEMPTS = 5,
    /* What is dirtied in a round of this length takes much less than one to scan. */
    LAST_ROUND_IN_PAUSES = 2,
    /* Drawing this many takes some dozens of microseconds. */
    RUNS_PER_CHORE = 256,
    RUNS_PER_BREATH = 512,
    /* In nanoseconds. No pause could scan its dirty pages faster than this. */
    MIN_TIME_PER_PAGE = 150,
};

static struct ph_space *const space = &ph_ordinary_space;
static struct ph_mark_table *const table = &ph_main_mark_table;
static const struct ph_tracker *const tracker = &ph_tracking.tracker;
static struct ph_dirty_set dirty_set;
static struct ph_metadata_mapping crew_area;

/* The deputy's while it has a job. */
static struct {
    enum { OPENING, FORESEEING, TAKING, DRAWING, STOPPING } stage;
    uint64_t pause_target;
    bool has_marks;  /* the chart is as a cycle's end left it */
    bool is_afresh;  /* in the first round of a major cycle */
    bool is_blind;   /* the deputy could not read */
    bool is_residue; /* it scans what a pause has left */
    size_t drawn_to, attempts, root_bytes, delegated_bytes;
    uint64_t round_time, stopped_at;
} state;

static struct ph_marker *marker(void) {
    return crew_area.data;
}

/* The deputy's job. */

static void unmark_all(void) {
    size_t slice = 0, count = 0;
    for (const struct ph_mark_entry *entry; (entry = ph_mark_table_next_run(table, &slice));) {
        ph_mark_table_unmark(table, entry);
        if (++count % RUNS_PER_BREATH == 0)
            ph_marker_process_yield();
    }
}

static void scan(void *context) {
    (void)context;
    struct ph_page_reader reader, *const pages = &reader;
    ph_page_reader_open(pages);
    pages->catches_faults = true;
    state.is_blind = pages->memory < 0 || !pages->pagemap.scans;
    if (state.is_blind)
        return;
    pages->racing = true;
    if (state.is_afresh)
        unmark_all();
    ph_mark_prepare(marker(), pages);
    ph_dirty_set_turn_grey(&dirty_set, table, ph_marker_process_yield);
    ph_mark_add_ranges(marker(), &dirty_set.scan_ranges);
    ph_mark_in_marker_process(marker());
    ph_vector_clear(&dirty_set.scan_ranges);
    if (state.is_afresh)
        state.root_bytes = ph_load(&marker()->root_bytes);

    const uint64_t time = ph_process_cpu_time(0);
    const bool has_settled = time <= state.pause_target * LAST_ROUND_IN_PAUSES ||
                             time >= state.round_time - state.round_time / 8;
    state.stage = has_settled && !state.is_residue ? STOPPING : TAKING;
    state.round_time = state.is_residue ? UINT64_MAX : time;
    state.is_afresh = state.is_residue = false;
}

/* The pauses. */

static void open_in_pause(struct ph_mark_pause *pause) {
    struct ph_marking *marking = (struct ph_marking *)pause;
    marking->failure = ph_tracking_open(pause);
    if (marking->failure)
        return;
    ph_vector_clear(&dirty_set.tracked);
    if (!ph_dirty_set_partition_roots(&dirty_set, pause->roots, tracker, &pause->pages->pagemap))
        pause->skip = PH_SKIP_FOR_MEMORY;
    ph_vector_clear(&dirty_set.scan_ranges);
}

/* They can be neither reclaimed nor loaded from. */
static void mark_altered_blocks(const ph_range_vector *altered) {
    for (size_t index = 0; index < ph_vector_count(altered); index++) {
        const struct ph_range range = altered->items[index];
        for (uintptr_t at = range.from; at < range.to;) {
            const struct ph_mark_entry *entry =
                ph_mark_entry(table, ph_slice_of(space, (const void *)at));
            const uintptr_t next = entry->size ? at + PH_MIN_PROTECTED_SIZE
                                               : ph_round_down(at, PH_SLICE_SIZE) + PH_SLICE_SIZE;
            /* Clear of the lead of the block after. */
            ph_mark_pointer(marker(), (const void *)at);
            ph_mark_pointer(marker(), (const void *)(ph_min(next, range.to) - 1 - entry->lead));
            at = next;
        }
    }
}

/* Those with nothing in them are not worth the deputy's time either. */
static void mark_loose_roots(const struct ph_page_reader *pages) {
    struct ph_scan_range *scan_ranges = dirty_set.untracked.items;
    size_t kept = 0;
    for (size_t index = 0; index < ph_vector_count(&dirty_set.untracked); index++)
        if (ph_mark_range(marker(), pages, scan_ranges[index]))
            scan_ranges[kept++] = scan_ranges[index];
    ph_vector_set_count(&dirty_set.untracked, kept);
}

/* False if it ran out of time. */
static bool finish_round(struct ph_marking *marking) {
    struct ph_mark_pause *pause = &marking->pause;
    const uint64_t target = marking->pause_target;
    const size_t most_dirty = (target / MIN_TIME_PER_PAGE + 1) * ph_page_size();
    const bool is_listed = ph_dirty_set_find(&dirty_set, table, tracker, &pause->pages->pagemap,
                                             marking->overran ? SIZE_MAX : most_dirty);
    if (!is_listed && marking->overran)
        pause->skip = PH_SKIP_FOR_MEMORY;
    ph_dirty_set_reserve(&dirty_set);
    ph_dirty_set_turn_grey(&dirty_set, table, NULL);
    ph_mark_add_ranges(marker(), &dirty_set.scan_ranges);
    const uint64_t now = ph_now();
    const uint64_t deadline = now + ph_time_to_mark(target, now - state.stopped_at);
    return is_listed && ph_mark_until(marker(), marking->overran ? UINT64_MAX : deadline);
}

static void finish_in_pause(struct ph_mark_pause *pause) {
    struct ph_marking *marking = (struct ph_marking *)pause;
    marking->failure = ph_tracking_check(pause);
    if (marking->failure)
        return;
    if (!ph_mark_table_sync_stopped(table) ||
        !ph_dirty_set_partition_roots(&dirty_set, pause->roots, tracker, &pause->pages->pagemap)) {
        pause->skip = PH_SKIP_FOR_MEMORY;
        return;
    }
    /* Guard pages have not been looked for. */
    struct ph_page_reader racing = *pause->pages;
    racing.racing = true;
    ph_mark_prepare(marker(), &racing);
    ph_mark_hidden_roots(pause, marker());
    mark_altered_blocks(&pause->roots->altered);
    mark_loose_roots(pause->pages);
    if (!finish_round(marking) || !ph_verify_mark(pause))
        return;
    marking->disputed_bytes = ph_verify_compare(marker());
    ph_mark_pause_count_bytes(pause, marker());
    pause->root_bytes = state.root_bytes;
    marking->dirty_pages = dirty_set.faulted_bytes / ph_page_size();
    ph_weak_process(marking, marker());
}

/* The steps. */

static void delegate(struct ph_marking *marking) {
    marking->next = PH_STEP_RECEIVE;
    const size_t pages = (dirty_set.bytes - state.delegated_bytes) / ph_page_size();
    state.delegated_bytes = dirty_set.bytes;
    marking->is_urgent = !state.is_afresh && !state.is_residue &&
                         pages * MIN_TIME_PER_PAGE < state.pause_target * LAST_ROUND_IN_PAUSES;
    if (!ph_dirty_set_reserve(&dirty_set))
        marking->pause.skip = PH_SKIP_FOR_MEMORY;
    else if (!ph_marker_process_start(PH_MARKER_SHARES_MEMORY, scan, NULL))
        ph_marking_fail(marking, "the helper process cannot be started");
}

/* True once the chart has caught up. */
static bool draw(struct ph_marking *marking) {
    ph_lock_everything();
    if (!ph_mark_table_sync(table, &state.drawn_to, RUNS_PER_CHORE))
        marking->pause.skip = PH_SKIP_FOR_MEMORY;
    ph_unlock_everything();
    if (state.drawn_to < table->slices || marking->pause.skip.reason)
        return false;
    state.drawn_to = 0;
    return true;
}

/* Blocks on pages that were not clean before they were scanned would be scanned twice. */
static void expect_scans_everywhere(void) {
    for (size_t slice = 0; slice < table->slices; slice++) {
        const struct ph_mark_entry *entry = ph_mark_entry(table, slice);
        if (entry->scanned && !*ph_scan_state(table, slice))
            ph_set_scan_state(table, ph_slice_bytes(slice), 1,
                              entry->size ? PH_SCANNED_DENSE : PH_SCANNED_SPARSE);
    }
}

static void take_aside(void *argument, uintptr_t stack_pointer) {
    (void)stack_pointer;
    struct ph_marking *marking = argument;
    enum ph_clear_result taken = PH_CLEARED_SOME;
    for (const uint64_t end = ph_now() + PH_MIN_QUANTUM;
         taken == PH_CLEARED_SOME && ph_now() < end;)
        taken =
            ph_dirty_set_test_and_clear(&dirty_set, table, &ph_tracking.pagemap, state.is_afresh);
    if (taken == PH_CLEARED_SOME)
        return;
    if (taken == PH_CLEAR_NO_MEMORY || !ph_dirty_set_list_roots(&dirty_set, state.is_afresh))
        marking->pause.skip = PH_SKIP_FOR_MEMORY;
    state.stage = DRAWING;
}

/* The addresses that it would leave on this thread's stack would keep garbage alive. */
static void take(struct ph_marking *marking) {
    if (!ph_tracking_is_open()) {
        ph_marking_fail(marking, ph_reason_closed);
        return;
    }
    const uint64_t mask = ph_signals_block();
    if (!ph_call_on_pause_stack(take_aside, marking))
        marking->pause.skip = PH_SKIP_FOR_MEMORY;
    ph_signals_restore(mask);
}

static void do_chore(struct ph_marking *marking) {
    if (marking->is_hurried && !state.is_afresh) {
        marking->next = PH_STEP_PAUSE;
    } else if (state.stage == TAKING) {
        take(marking);
    } else if (state.stage == DRAWING) {
        if (draw(marking))
            delegate(marking);
    } else if (draw(marking)) {
        expect_scans_everywhere();
        state.stage = TAKING;
    }
}

static void attempt_finish(struct ph_marking *marking) {
    /* A round that hurry has cut short cannot be taken up again, even if the hurry has passed. */
    marking->overran =
        marking->is_hurried || state.stage != STOPPING || ++state.attempts == MAX_ATTEMPTS;
    state.stopped_at = ph_now();
    marking->pause.act = finish_in_pause;
    ph_mark_pause_run(&marking->pause);
    if (marking->pause.skip.reason || marking->failure)
        return;
    if (marking->table) {
        state.has_marks = true;
        marking->tracker = tracker;
        marking->next = PH_STEP_NONE;
    } else {
        state.is_residue = true;
        delegate(marking);
    }
}

static void open_tracker(struct ph_marking *marking) {
    marking->pause.act = open_in_pause;
    ph_mark_pause_run(&marking->pause);
    state.stage = FORESEEING;
    marking->next = PH_STEP_INCREMENT;
}

static void receive(struct ph_marking *marking) {
    marking->next = state.stage == STOPPING ? PH_STEP_PAUSE : PH_STEP_INCREMENT;
    marking->is_urgent &= state.stage == STOPPING;
    if (state.is_blind)
        ph_marking_fail(marking, "the helper process cannot read the memory");
}

static void step(struct ph_marking *marking) {
    if (marking->next == PH_STEP_INCREMENT)
        do_chore(marking);
    else if (marking->next == PH_STEP_PAUSE && state.stage == OPENING)
        open_tracker(marking);
    else if (marking->next == PH_STEP_PAUSE)
        attempt_finish(marking);
    else
        receive(marking);
}

static void start(struct ph_marking *marking) {
    const bool must_open = !ph_tracking_is_open();
    const bool must_draw = must_open || !state.has_marks || !table->is_incremental;
    if (must_open)
        ph_tracking_close();
    if (must_draw)
        ph_mark_table_clear(table, space, marking->pause.traced_kinds, true);
    marking->is_minor &= !must_draw;
    marking->next = must_open ? PH_STEP_PAUSE : PH_STEP_INCREMENT;
    memset(&state, 0, sizeof state);
    state.stage = must_open                                 ? OPENING
                  : must_draw || marking->expects_survivors ? FORESEEING
                                                            : TAKING;
    state.pause_target = marking->pause_target;
    state.is_afresh = !marking->is_minor;
    state.round_time = UINT64_MAX;
    ph_dirty_set_reset(&dirty_set);
    if (ph_metadata_reserve(&crew_area, sizeof(struct ph_marker)) && ph_mark_start(marker(), table))
        ph_workers_reserve(marker());
    else
        marking->pause.skip = PH_SKIP_FOR_MEMORY;
}

const struct ph_mode ph_dirty_pages_mode = {start, step};
