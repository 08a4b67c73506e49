#include "lib/gc/weak/finalizers.h"

#include "lib/base/table.h"
#include "lib/heap/space/hooks.h"

static struct ph_table registered;

/* Of struct ph_row. The last `due_count` are yet to run; it is read anywhere, relaxed. */
static struct ph_buffer queue;
static _Atomic size_t due_count;

static void forget(const void *block) {
    struct ph_finalizer none = {0};
    ph_finalizers_swap((void *)block, &none);
}

/* While there are no finalizers, free takes no lock on their account. */
static void update_hook(void) {
    atomic_store_explicit(&ph_hooks.forget, registered.count ? forget : NULL, memory_order_relaxed);
}

bool ph_finalizers_swap(void *block, struct ph_finalizer *finalizer) {
    const struct ph_finalizer next = *finalizer;
    struct ph_row *row =
        next.run ? ph_table_add(&registered, block) : ph_table_find(&registered, block);
    if (!row)
        return !next.run;
    *finalizer =
        (struct ph_finalizer){row->function, row->value, (enum ph_finalizer_order)row->detail};
    if (next.run)
        *row = (struct ph_row){
            .key = block, .value = next.data, .function = next.run, .detail = (int)next.order};
    else
        ph_table_remove(&registered, row);
    update_hook();
    return true;
}

size_t ph_finalizers_count(void) {
    return registered.count;
}

struct search {
    const struct ph_mark_table *table;
    bool found;
};

static bool look_for_garbage(const struct ph_row *row, void *context) {
    struct search *search = context;
    search->found = search->found || ph_is_unreached(search->table, row->key);
    return true;
}

bool ph_finalizers_have_garbage(const struct ph_mark_table *table) {
    struct search search = {table, false};
    ph_table_filter(&registered, look_for_garbage, &search);
    return search.found;
}

size_t ph_finalizers_due(void) {
    return ph_load(&due_count);
}

static struct ph_row *last_due(size_t count) {
    return (struct ph_row *)((char *)queue.area.data + queue.length) - count;
}

static bool take_due(struct ph_row *row) {
    ph_lock(&ph_collector_lock);
    const size_t count = ph_finalizers_due();
    if (count) {
        *row = *last_due(count);
        ph_add_locked(&due_count, (size_t)-1);
    }
    ph_unlock(&ph_collector_lock);
    return count;
}

size_t ph_finalizers_run(void) {
    size_t count = 0;
    for (struct ph_row row; ph_finalizers_due() && take_due(&row); count++)
        row.function(row.key, row.value);
    return count;
}

static bool mark_data(const struct ph_row *row, void *marker) {
    ph_mark_pointer(marker, row->value);
    return true;
}

/* Those that have run leave the queue. */
static void tidy_queue(void) {
    const size_t bytes = ph_finalizers_due() * sizeof(struct ph_row);
    if (bytes)
        memmove(queue.area.data, last_due(ph_finalizers_due()), bytes);
    queue.length = bytes;
}

void ph_finalizers_mark_roots(struct ph_marker *marker) {
    ph_table_filter(&registered, mark_data, marker);
    tidy_queue();
    ph_mark_bytes(marker, queue.area.data, queue.length);
}

/* What an ordered block leads to must wait for a later cycle. */
static bool mark_successors(const struct ph_row *row, void *context) {
    struct ph_marker *marker = context;
    if (row->detail != PH_ANY_ORDER && ph_is_unreached(marker->table, row->key)) {
        const bool ignores_self = row->detail == PH_IN_ORDER_IGNORING_SELF;
        if (ignores_self)
            ph_set_unreached(marker->table, row->key, false);
        ph_mark_contents(marker, row->key);
        if (ignores_self)
            ph_set_unreached(marker->table, row->key, true);
    }
    return true;
}

static bool enqueue(const struct ph_row *row) {
    if (!ph_buffer_append(&queue, row, sizeof *row))
        return false;
    ph_add_locked(&due_count, 1);
    return true;
}

static bool enqueue_if_unreached(const struct ph_row *row, void *context) {
    struct ph_marker *marker = context;
    if (!ph_is_unreached(marker->table, row->key))
        return true;
    ph_mark_pointer(marker, row->key);
    return !enqueue(row);
}

size_t ph_finalizers_enqueue_unreached(struct ph_marker *marker) {
    const size_t before = ph_finalizers_due();
    ph_table_filter(&registered, mark_successors, marker);
    if (ph_mark_finish(marker))
        ph_table_filter(&registered, enqueue_if_unreached, marker);
    update_hook();
    return ph_finalizers_due() - before;
}

void ph_finalizers_list_newest(void **blocks, size_t count) {
    for (size_t index = 0; index < count; index++)
        blocks[index] = last_due(count)[index].key;
}

size_t ph_finalizers_make_due(void *const *blocks, size_t count) {
    const size_t before = ph_finalizers_due();
    tidy_queue();
    for (size_t index = 0; index < count; index++) {
        struct ph_row *row = ph_table_find(&registered, blocks[index]);
        if (row && enqueue(row))
            ph_table_remove(&registered, row);
    }
    update_hook();
    return ph_finalizers_due() - before;
}
