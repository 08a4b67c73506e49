#include "lib/mark/exact.h"

#include "lib/mark/try_mark.h"
#include "lib/mark/weak_fields.h"

enum {
    /* Blocks wait in a queue of this length while they are fetched from memory. */
    PREFETCH_DEPTH = 16,
    /* Finding a block's type, as the bytes that could be scanned in the same time. */
    EFFORT_PER_BLOCK = 96,
};

/* Fields. */

struct scan {
    struct ph_mark_context context;
    const struct ph_pointer_filter *filter;
    const struct ph_type *type;
    ph_mark_item *top;
    const ph_mark_item *limit;
    size_t effort;
};

PH_INLINE struct scan begin_scan(struct ph_worker *worker) {
    return (struct scan){.context = ph_mark_context_of(worker, ph_has_helpers(worker)),
                         .filter = &worker->marker->filter,
                         .top = worker->top,
                         .limit = worker->bottom + PH_STACK_ITEMS,
                         .effort = worker->effort};
}

PH_INLINE void end_scan(const struct scan *scan) {
    scan->context.worker->top = scan->top;
    scan->context.worker->effort = scan->effort;
}

PH_INLINE void mark_field(void *argument, uintptr_t *field) {
    struct scan *scan = argument;
    const size_t offset = ph_field_target(scan->filter, scan->type, field);
    if (offset >= scan->filter->extent)
        return;
    scan->effort += PH_EFFORT_PER_POINTER;
    ph_remember_if_candidate(offset, field);
    scan->top = ph_try_mark(scan->context, offset, scan->top);
    if (PH_UNLIKELY(scan->top >= scan->limit)) {
        scan->context.worker->top = scan->top;
        ph_worker_overflow(scan->context.worker);
        scan->top = scan->context.worker->top;
    }
}

/* Scans the weak fields of a part, or has its type's function trace it. */
static PH_NOINLINE void scan_rest(struct ph_worker *worker, struct ph_typed_part part) {
    if (part.type->trace) {
        part.type->trace(
            &(struct ph_trace){worker, part.type, part.block, part.size, part.from, part.to});
    } else if (worker->marker->table->keeps_weak_targets) {
        struct scan scan = begin_scan(worker);
        scan.type = part.type;
        ph_visit_fields(part.type, PH_WEAK, part.block, part.from, part.to, mark_field, &scan);
        end_scan(&scan);
    } else {
        ph_weak_fields_note(worker, &part);
    }
}

PH_INLINE void scan_part(struct scan *scan, struct ph_typed_part part) {
    scan->type = part.type;
    scan->effort += part.to - part.from;
    ph_visit_fields(part.type, PH_STRONG, part.block, part.from, part.to, mark_field, scan);
    if (PH_UNLIKELY(part.type->trace || ph_type_has_fields(part.type, PH_WEAK))) {
        end_scan(scan);
        scan_rest(scan->context.worker, part);
        *scan = begin_scan(scan->context.worker);
    }
}

/* Parts of blocks. */

void ph_scan_typed_part(struct ph_worker *worker, const struct ph_typed_part *part) {
    struct scan scan = begin_scan(worker);
    scan_part(&scan, *part);
    end_scan(&scan);
}

bool ph_scan_typed_range(struct ph_worker *worker, struct ph_scan_range range) {
    const struct ph_marker *marker = worker->marker;
    const size_t offset = range.from - marker->filter.base;
    if (offset >= marker->filter.extent)
        return false;
    const struct ph_mark_entry *entry = ph_mark_entry(marker->table, offset >> PH_SLICE_SHIFT);
    /* A table that is built in a pause has roots in place of any blocks that are protected. */
    if (!ph_kinds[entry->kind].is_typed ||
        (range.access > PH_ACCESS_PRIVATE && !marker->table->is_incremental))
        return false;
    const char *block =
        ph_mark_entry_block(marker->table, entry, ph_mark_entry_index(entry, offset));
    const struct ph_typed_part part = {ph_type_at(block, ph_mark_entry_shift(entry)), block,
                                       ph_mark_entry_size(marker->table, entry),
                                       range.from - (uintptr_t)block, range.to - (uintptr_t)block};
    if (part.from > part.to || part.to > part.size)
        return false;
    if (part.type)
        ph_scan_typed_part(worker, &part);
    return true;
}

/* Items. */

/* An item may be several neighbours. */
PH_INLINE void scan_item(struct scan *scan, ph_mark_item item) {
    const size_t offset = item >> PH_ITEM_SHIFT, slice = offset >> PH_SLICE_SHIFT;
    const size_t size = scan->context.entries[slice].size;
    const struct ph_mark_table *table = scan->context.worker->marker->table;
    if (PH_UNLIKELY(atomic_load_explicit(ph_track_mode(table, slice), memory_order_relaxed) !=
                        PH_TRACK_DENSE ||
                    (offset + size - 1) >> PH_SLICE_SHIFT != slice))
        ph_set_track_mode(table, offset, size, PH_TRACK_DENSE);
    const char *block = (const char *)scan->filter->base + offset;
    for (const char *end = block + ph_mark_item_size(item); block < end; block += size) {
        const struct ph_type *type = ph_type_at(block, ph_log2(size));
        scan->effort += EFFORT_PER_BLOCK;
        if (PH_LIKELY(type))
            scan_part(scan, (struct ph_typed_part){type, block, size, 0, size});
    }
}

void ph_scan_typed_item(struct ph_worker *worker, ph_mark_item item) {
    struct scan scan = begin_scan(worker);
    scan_item(&scan, item);
    end_scan(&scan);
}

PH_INLINE bool has_typed_top(const struct scan *scan) {
    return scan->top != scan->context.worker->bottom && ph_mark_item_is_typed(scan->top[-1]);
}

PH_INLINE void prefetch(const struct scan *scan, ph_mark_item item) {
    const char *block = (const char *)scan->filter->base + (item >> PH_ITEM_SHIFT);
    __builtin_prefetch(block);
    __builtin_prefetch(ph_type_entry_of(block, ph_log2(ph_mark_item_size(item))));
}

void ph_scan_typed_items(struct ph_worker *worker, size_t until) {
    struct scan scan = begin_scan(worker);
    ph_mark_item queue[PREFETCH_DEPTH];
    size_t first = 0, end = 0;
    while (scan.effort < until) {
        for (; end - first < PREFETCH_DEPTH && has_typed_top(&scan); end++)
            prefetch(&scan, queue[end % PREFETCH_DEPTH] = *--scan.top);
        if (first == end)
            break;
        scan_item(&scan, queue[first++ % PREFETCH_DEPTH]);
    }
    while (first != end)
        *scan.top++ = queue[--end % PREFETCH_DEPTH];
    end_scan(&scan);
}

/* Cards. */

static void visit_card(struct ph_worker *worker, size_t offset, ph_part_visitor *visit) {
    const struct ph_mark_table *table = worker->marker->table;
    const struct ph_mark_entry *entry = ph_mark_entry(table, offset >> PH_SLICE_SHIFT);
    if (!ph_kinds[entry->kind].is_typed)
        return;
    const size_t size = ph_mark_entry_size(table, entry), end = offset + PH_CARD_SIZE;
    const size_t blocks = entry->size ? ph_classes[ph_class_of(size)].span_blocks : 1;
    for (size_t index = ph_mark_entry_index(entry, offset);
         index < blocks && ph_mark_entry_offset(entry, index) < end; index++) {
        const size_t start = ph_mark_entry_offset(entry, index);
        const char *block = ph_mark_entry_block(table, entry, index);
        const struct ph_typed_part part = {ph_type_at(block, ph_mark_entry_shift(entry)), block,
                                           size, ph_excess(offset, start),
                                           ph_min(end - start, size)};
        if (part.type && !ph_is_unreached(table, block))
            visit(worker, &part);
    }
}

void ph_visit_cards(struct ph_worker *worker, enum ph_card_set set, ph_part_visitor *visit) {
    struct ph_mark_table *table = worker->marker->table;
    if (!atomic_exchange(&table->has_cards[set], false))
        return;
    for (size_t slice = 0; slice < table->slices; slice++) {
        _Atomic uint64_t *cards = ph_cards(table, set, slice);
        if (!atomic_load_explicit(cards, memory_order_relaxed))
            continue;
        PH_FOR_EACH_BIT (card, atomic_exchange(cards, 0))
            visit_card(worker, ph_slice_bytes(slice) + card * PH_CARD_SIZE, visit);
    }
}

/* Trace functions. */

/* Whether this is the marker process that runs beside the program, which alone catches faults. */
static bool is_concurrent(const struct ph_marker *marker) {
    return marker->pages->catches_faults;
}

void ph_trace_pointer(struct ph_worker *worker, const void *pointer) {
    const struct ph_pointer_filter *filter = &worker->marker->filter;
    const size_t offset = ph_filter_offset(filter, (const char *)&pointer);
    if (offset < filter->extent)
        ph_try_mark_offsets(worker, &offset, 1);
}

void ph_trace_bytes(struct ph_worker *worker, const void *bytes, size_t size) {
    ph_filter_run(&worker->marker->filter, bytes, size, ph_try_mark_offsets, worker);
}

bool ph_trace_calls_program(const struct ph_trace *trace) {
    const struct ph_marker *marker = trace->worker->marker;
    const size_t offset = (uintptr_t)trace->block - marker->filter.base;
    if (marker->table->is_incremental)
        ph_set_card(marker->table, PH_CARDS_CALLING, offset);
    if (is_concurrent(marker))
        return false;
    if (trace->worker->rank)
        ph_set_card(marker->table, PH_CARDS_DUE, offset);
    return !trace->worker->rank;
}

void ph_renew_calls(const struct ph_marker *marker) {
    struct ph_mark_table *table = marker->table;
    if (is_concurrent(marker) || !atomic_exchange(&table->has_cards[PH_CARDS_CALLING], false))
        return;
    table->has_cards[PH_CARDS_DUE] = true;
    for (size_t slice = 0; slice < table->slices; slice++)
        if (*ph_cards(table, PH_CARDS_CALLING, slice))
            *ph_cards(table, PH_CARDS_DUE, slice) |=
                atomic_exchange(ph_cards(table, PH_CARDS_CALLING, slice), 0);
}

/* A block's card is the one that it starts on. */
static void trace_whole(struct ph_worker *worker, const struct ph_typed_part *part) {
    if (part->type->trace && !part->from)
        part->type->trace(
            &(struct ph_trace){worker, part->type, part->block, part->size, 0, part->size});
}

bool ph_has_calls_due(const struct ph_marker *marker) {
    return marker->table->has_cards[PH_CARDS_DUE] && !is_concurrent(marker);
}

void ph_make_calls(struct ph_worker *worker) {
    if (!worker->rank && ph_has_calls_due(worker->marker))
        ph_visit_cards(worker, PH_CARDS_DUE, trace_whole);
}
