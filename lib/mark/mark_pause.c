#include "lib/mark/mark_pause.h"

#include "lib/base/locks.h"
#include "lib/heap/thread/thread.h"
#include "lib/mark/client.h"
#include "lib/mark/table_sync.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/vm/inherit.h"
#include "policies/gc/rounds.h"

/* Enough for stacks and lists, and for the mark table of PH_RESERVED_GROWTH. */
#define MIN_RESERVE (2 * PH_MIB)

struct ph_mark_table ph_main_mark_table;

static struct ph_space *const space = &ph_primary_space;
static struct ph_roots *const roots = &ph_paused_roots;
static struct ph_root_policy *const policy = &ph_root_policy;
static struct ph_metadata_mapping reserve; /* never touched */
static struct ph_blocked_signals signals;

void ph_mark_pause_reserve(void) {
    ph_metadata_grow(&reserve, MIN_RESERVE + ph_mark_table_shortfall(&ph_main_mark_table, space));
}

/*
 * Merged pages hold blocks even where the process has never written them. Those that a snapshot
 * lacks have been read before it was taken.
 */
static bool add_merged_parts(struct ph_range range) {
    for (uintptr_t from = range.from, to; ph_load(&space->merged_bytes) && from < range.to;
         from = to) {
        to = ph_min(ph_round_down(from, ph_page_size()) + ph_page_size(), range.to);
        if (ph_merged_quarters(space, ph_slice_of(space, (const void *)from)) &&
            ph_is_page_mapped(ph_round_down(from, ph_page_size())) &&
            !ph_vector_push(&roots->scan_ranges, {from, to, PH_ACCESS_MERGED}))
            return false;
    }
    return true;
}

/* Turns the blocks that the program has protected into roots: they cannot be loaded or reused. */
static bool pin_altered_blocks(struct ph_mark_table *table) {
    const enum ph_access access = space->maps_file ? PH_ACCESS_EVERY_PAGE : PH_ACCESS_GUARDED;
    struct ph_range pinned = {0};
    PH_FOR_EACH_ITEM (range, &roots->altered) {
        if (range->to <= pinned.to)
            continue;
        pinned = ph_mark_table_pin(table, *range);
        if (!ph_vector_push(&roots->scan_ranges, {pinned.from, pinned.to, access}) ||
            !add_merged_parts(pinned))
            return false;
    }
    return true;
}

static void mark_bytes(void *marker, const char *bytes, size_t size) {
    ph_mark_bytes(marker, bytes, size);
}

void ph_mark_roots_outside_ranges(const struct ph_mark_pause *pause, struct ph_marker *marker) {
    ph_pause_visit_roots_outside_ranges(space, mark_bytes, marker);
    /* This thread's stack may be a block, and its registers are not among the saved ones. */
    const struct ph_buffer *stacks = &ph_paused_world.stack_pointers.bytes;
    ph_mark_bytes(marker, stacks->mapping.data, stacks->length);
    ph_mark_bytes(marker, policy->values.mapping.data, policy->values.length);
    /* A block must stay alive for as long as an added root lies in it. */
    PH_FOR_EACH_ITEM (range, &policy->added)
        ph_mark_pointer(marker, (const void *)range->from);
    pause->mark_more_roots(marker);
}

bool ph_mark_begin_from_scratch(struct ph_mark_pause *pause, struct ph_marker *marker,
                                struct ph_mark_table *table) {
    const char *reason = ph_roots_find_guards(roots, space, pause->pages);
    pause->skip = (struct ph_skip){PH_SKIP_ROOTS, reason};
    if (reason)
        return false;
    ph_mark_table_clear(table, space, pause->traced_kinds, false);
    if (!ph_marker_init(marker, table) || !ph_mark_table_sync_stopped(table) ||
        !pin_altered_blocks(table)) {
        pause->skip = PH_SKIP_FOR_MEMORY;
        return false;
    }
    ph_mark_prepare(marker, pause->pages, &roots->scan_ranges);
    ph_mark_roots_outside_ranges(pause, marker);
    return true;
}

uint64_t ph_mark_pause_deadline(const struct ph_mark_pause *pause, uint64_t target) {
    const uint64_t now = ph_now();
    return now + ph_time_to_mark(target, now - pause->started_at);
}

void ph_mark_pause_count_bytes(struct ph_mark_pause *pause, const struct ph_marker *marker) {
    pause->root_bytes = ph_load(&marker->root_bytes);
    pause->untouched_bytes = ph_load(&marker->untouched_bytes);
}

bool ph_mark_pause_is_valid(struct ph_mark_pause *pause, const struct ph_marker *marker) {
    if (!ph_world_is_stopped(&ph_paused_world))
        pause->skip = PH_SKIP_ESCAPED;
    else if (marker->read_failed)
        pause->skip = PH_SKIP_UNREADABLE;
    return !pause->skip.reason;
}

static void find_roots_and_call(struct ph_world_pause *base) {
    struct ph_mark_pause *pause = base->context;
    const struct ph_stack_state own = {base->stack_pointer, (uintptr_t)__builtin_thread_pointer(),
                                       0};
    if (base->why_not_stopped)
        return;
    pause->skip = PH_SKIP_FOR_MEMORY;
    if (!ph_vector_append(&ph_paused_world.stack_pointers, &own, 1))
        return;
    pause->threads = ph_vector_count(&ph_paused_world.stack_pointers);
    ph_root_policy_gather(pause->traced_kinds, ph_paused_world.stack_pointers.items,
                          pause->threads);
    struct ph_page_reader pages;
    ph_page_reader_open(&pages);
    roots->policy = policy;
    pause->roots = roots;
    pause->pages = &pages;
    pause->used_bytes = ph_used_bytes(space);
    pause->skip =
        (struct ph_skip){PH_SKIP_ROOTS, ph_pause_find_roots(space, &pages, pause->trims_stacks)};
    pause->descriptors = roots->descriptors;
    pause->mappings = ph_vector_count(&roots->mappings);
    if (!pause->skip.reason)
        pause->on_roots_found(pause);
    roots->policy = NULL;
    pause->pages = NULL;
    ph_page_reader_close(&pages);
    ph_client_tell(PH_EVENT_ROOTS_SCANNED);
}

void ph_mark_pause_run(struct ph_mark_pause *pause) {
    ph_client_tell(PH_EVENT_PAUSE_BEGINS);
    pause->started_at = ph_now();
    pause->threads = 0;
    /* The kernel unmaps a task's shadow stack as the task ends, perhaps while roots are read. */
    if (ph_has_shadow_stack())
        ph_marker_process_await_exit();
    const struct ph_skip skip = ph_pause_world(&(struct ph_world_pause){
        .job = find_roots_and_call,
        .context = pause,
        .signals = &signals,
        .reserve = &reserve,
    });
    if (skip.reason)
        pause->skip = skip;
    /* A client may take a lock as the pause begins, and release it as it names its roots. */
    if (!pause->threads) {
        ph_root_policy_gather(pause->traced_kinds, NULL, 0);
        ph_client_tell(PH_EVENT_ROOTS_SCANNED);
    }
    ph_client_tell(PH_EVENT_PAUSE_ENDS);
}

void ph_mark_pause_block_signals(void) {
    ph_assert_held(&ph_collector_lock);
    ph_block_signals_once(&signals);
}

bool ph_mark_pause_admit_signals(void) {
    if (!signals.are_blocked)
        return false;
    const uint64_t mask = signals.old_mask;
    signals.are_blocked = false;
    ph_unlock(&ph_collector_lock);
    ph_signals_restore(mask);
    ph_lock(&ph_collector_lock);
    return true;
}
