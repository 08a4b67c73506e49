#include "lib/api/runtime.h"

#include "lib/api/allocation.h"
#include "lib/api/runtime_blocks.h"
#include "lib/heap/heap.h"
#include "lib/heap/space/extent.h"
#include "lib/heap/thread/all_locks.h"
#include "lib/mark/table_sync.h"

static struct ph_space *const space = &ph_primary_space;
static struct ph_root_policy *const policy = &ph_root_policy;

/* The heap. */

static struct ph_heap_sizes read_sizes(void) {
    const size_t used = ph_used_bytes(space);
    const size_t slices =
        ph_load(&space->taken_slices) + ph_load(&ph_pool(space, PH_TAG_RESIDENT)->slices);
    return (struct ph_heap_sizes){used, ph_max(ph_slice_bytes(slices), used)};
}

/* A table that has been synced, and not marked, shows the blocks in use as unreached. */
static bool visit_blocks(ph_block_visitor *visit, void *context) {
    static struct ph_mark_table table;
    ph_lock_allocator();
    ph_mark_table_clear(&table, space, (1U << PH_KINDS) - 1, false);
    const bool is_synced = ph_mark_table_sync_stopped(&table);
    size_t slice = 0;
    for (const struct ph_mark_entry *entry;
         is_synced && (entry = ph_mark_table_next_run(&table, &slice));)
        for (size_t word = 0; ph_kinds[entry->kind].is_from_gc_api && word < entry->words; word++)
            PH_FOR_EACH_BIT (bit, ph_mark_words(&table.unreached, entry)[word])
                visit(ph_mark_entry_block(&table, entry, word * PH_WORD_BITS + bit),
                      ph_unpadded(entry->kind, ph_mark_entry_size(&table, entry)), context);
    ph_unlock_allocator();
    return is_synced;
}

/* Cycles. */

static void attach(const struct ph_client *client) {
    ph_collector_start();
    ph_collector_lock_idle();
    ph_client = client;
    ph_unlock(&ph_collector_lock);
}

static void prefer_one_pause(bool prefers) {
    static bool has_chosen;
    has_chosen |= ph_options.gc_barrier == PH_BARRIER_AUTO;
    if (has_chosen)
        ph_options.gc_barrier = prefers ? PH_BARRIER_NONE : PH_BARRIER_AUTO;
}

static void watch_finalizers(void (*on_due)(void *block)) {
    ph_lock(&ph_collector_lock);
    ph_finalizers_on_due = on_due;
    ph_unlock(&ph_collector_lock);
}

static size_t make_finalizers_due(void) {
    ph_collector_lock_idle();
    const size_t count = ph_finalizers_make_all_due();
    ph_unlock(&ph_collector_lock);
    return count;
}

static void finish_sweep(void) {
    ph_collector_work(UINT64_MAX);
}

static void lock_all(void) {
    ph_lock(&ph_collector_lock);
    ph_lock_allocator();
}

static void unlock_all(void) {
    ph_unlock_allocator();
    ph_unlock(&ph_collector_lock);
}

static void push_range(struct ph_range range) {
    policy->is_incomplete |= !ph_ranges_add(&policy->pushed, range);
}

static void push_stack(struct ph_range stack) {
    policy->is_incomplete |= !ph_vector_push(&policy->stacks, stack);
}

static void push_bytes(const void *bytes, size_t size) {
    policy->is_incomplete |= !ph_buffer_append(&policy->values, bytes, size);
}

const struct ph_runtime phalloc_private_runtime = {
    .version = PACKAGE_VERSION,
    .allocate_scanned = ph_runtime_allocate_scanned,
    .allocate_pointer_free = ph_runtime_allocate_pointer_free,
    .allocate_typed = ph_runtime_allocate_typed,
    .allocate = ph_gc_allocate_slow,
    .allocate_list = ph_runtime_allocate_list,
    .free_cached = ph_runtime_free_cached,
    .resize_cached = ph_runtime_resize_cached,
    .trim = ph_heap_trim,
    .find = ph_heap_find,
    .type_of = ph_type_of,
    .sizes = read_sizes,
    .finalizers_due = ph_finalizers_due,
    .register_type = ph_type_register,
    .trace_pointer = ph_trace_pointer,
    .trace_bytes = ph_trace_bytes,
    .trace_calls_program = ph_trace_calls_program,
    .attach = attach,
    .prefer_one_pause = prefer_one_pause,
    .swap_finalizer = ph_runtime_swap_finalizer,
    .watch_finalizers = watch_finalizers,
    .make_finalizers_due = make_finalizers_due,
    .inhibit = ph_collector_inhibit,
    .catch_up = ph_collector_catch_up,
    .finish_sweep = finish_sweep,
    .lock_all = lock_all,
    .unlock_all = unlock_all,
    .visit_blocks = visit_blocks,
    .set_pacing = ph_options_set_pacing,
    .totals = ph_collector_totals_locked,
    .marks = ph_collector_marks_locked,
    .is_unreached = ph_is_unreached,
    .push_range = push_range,
    .push_stack = push_stack,
    .push_bytes = push_bytes,
};
