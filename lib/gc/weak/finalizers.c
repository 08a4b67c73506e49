#include "lib/gc/weak/weak.h"

#include "lib/base/locks.h"
#include "lib/base/table.h"
#include "lib/heap/space/hooks.h"
#include "lib/os/core/vector.h"

/* A row's key is a block, and its `function`, `value` and `detail` are a struct ph_finalizer. */
static struct {
    struct ph_table registered;
    PH_VECTOR(struct ph_row) queue;
    _Atomic size_t due; /* the rows at the queue's end that have not run; read anywhere, relaxed */
} finalizers;

static void forget(const void *block) {
    struct ph_finalizer none = {0};
    ph_finalizers_swap((void *)block, &none);
}

/* The hook is set only while there are finalizers, since it makes free take a lock. */
static void update_hook(void) {
    atomic_store_explicit(&ph_hooks.forget, finalizers.registered.count ? forget : NULL,
                          memory_order_relaxed);
}

bool ph_finalizers_swap(void *block, struct ph_finalizer *finalizer) {
    ph_assert_held(&ph_collector_lock);
    struct ph_table *registered = &finalizers.registered;
    const struct ph_finalizer next = *finalizer;
    struct ph_row *row =
        next.run ? ph_table_add(registered, block) : ph_table_find(registered, block);
    if (!row)
        return !next.run;
    *finalizer =
        (struct ph_finalizer){row->function, row->value, (enum ph_finalizer_order)row->detail};
    if (next.run)
        *row = (struct ph_row){
            .key = block, .value = next.data, .function = next.run, .detail = (int)next.order};
    else
        ph_table_remove(registered, row);
    update_hook();
    return true;
}

size_t ph_finalizers_count(void) {
    return finalizers.registered.count;
}

/* The queue. */

size_t ph_finalizers_due(void) {
    return ph_load(&finalizers.due);
}

static struct ph_row *newest(size_t count) {
    PH_ASSERT(count <= ph_vector_count(&finalizers.queue));
    return finalizers.queue.items + ph_vector_count(&finalizers.queue) - count;
}

static bool enqueue(const struct ph_row *row) {
    if (!ph_vector_append(&finalizers.queue, row, 1))
        return false;
    ph_add_locked(&finalizers.due, 1);
    return true;
}

static bool dequeue(struct ph_row *row) {
    ph_lock(&ph_collector_lock);
    const size_t due = ph_finalizers_due();
    if (due) {
        *row = *newest(due);
        ph_add_locked(&finalizers.due, (size_t)-1);
    }
    ph_unlock(&ph_collector_lock);
    return due;
}

/* Drops the rows that have been dequeued. */
static void compact_queue(void) {
    const size_t due = ph_finalizers_due();
    if (due)
        memmove(finalizers.queue.items, newest(due), due * sizeof(struct ph_row));
    ph_vector_set_count(&finalizers.queue, due);
}

size_t ph_finalizers_run(void) {
    size_t count = 0;
    for (struct ph_row row; ph_finalizers_due() && dequeue(&row); count++)
        row.function(row.key, row.value);
    return count;
}

/* Marking. A callback of ph_table_filter returns whether its row stays registered. */

static bool mark_data(const struct ph_row *row, void *marker) {
    ph_mark_pointer(marker, row->value);
    return true;
}

void ph_finalizers_mark_roots(struct ph_marker *marker) {
    ph_table_filter(&finalizers.registered, mark_data, marker); /* also shrinks the table */
    compact_queue();
    ph_mark_bytes(marker, finalizers.queue.items, finalizers.queue.bytes.length);
}

static bool any_unreached(const struct ph_mark_table *table) {
    PH_FOR_EACH_ROW (row, &finalizers.registered)
        if (ph_is_unreached(table, row->key))
            return true;
    return false;
}

/* Marks what an ordered block points to, so that finalizers there wait for a later cycle. */
static void mark_successors(struct ph_marker *marker, const struct ph_row *row) {
    const bool ignores_self = row->detail == PH_IN_ORDER_IGNORING_SELF;
    if (ignores_self)
        ph_set_unreached(marker->table, row->key, false);
    ph_mark_contents(marker, row->key);
    if (ignores_self)
        ph_set_unreached(marker->table, row->key, true);
}

static bool enqueue_if_unreached(const struct ph_row *row, void *context) {
    struct ph_marker *marker = context;
    if (!ph_is_unreached(marker->table, row->key))
        return true;
    ph_mark_pointer(marker, row->key);
    return !enqueue(row);
}

void ph_finalizers_process(struct ph_marker *marker, struct ph_weak_results *results) {
    if (!any_unreached(marker->table))
        return;
    const size_t unreached = ph_unreached_bytes(marker->table), before = ph_finalizers_due();
    PH_FOR_EACH_ROW (row, &finalizers.registered)
        if (row->detail != PH_ANY_ORDER && ph_is_unreached(marker->table, row->key))
            mark_successors(marker, row);
    if (ph_mark_drain(marker))
        ph_table_filter(&finalizers.registered, enqueue_if_unreached, marker);
    update_hook();
    results->finalizers = ph_finalizers_due() - before;
    if (ph_mark_drain(marker))
        results->finalizable_bytes = unreached - ph_unreached_bytes(marker->table);
}

void ph_finalizers_list_newest(void **blocks, size_t count) {
    for (size_t index = 0; index < count; index++)
        blocks[index] = newest(count)[index].key;
}

size_t ph_finalizers_enqueue_listed(void *const *blocks, size_t count) {
    ph_assert_held(&ph_collector_lock);
    const size_t before = ph_finalizers_due();
    compact_queue();
    for (size_t index = 0; index < count; index++) {
        struct ph_row *row = ph_table_find(&finalizers.registered, blocks[index]);
        if (row && enqueue(row))
            ph_table_remove(&finalizers.registered, row);
    }
    update_hook();
    return ph_finalizers_due() - before;
}
