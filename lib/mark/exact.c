#include "lib/mark/exact.h"

#include "lib/mark/try_mark.h"
#include "lib/mark/weak_fields.h"

enum {
    /* Scanning this many blocks takes longer than fetching one from memory. */
    BATCH = 64,
    /* Finding a block's type, as the bytes that could be scanned in the same time. */
    EFFORT_PER_BLOCK = 96,
    /* The same for remembering a field, which misses the cache twice. */
    EFFORT_PER_NOTE = 512,
};

/* Fields. */

/* What the loops keep in registers, since to the compiler any store might change the originals. */
struct scan {
    struct ph_mark_context context;
    uintptr_t base, address_mask;
    size_t extent;
    bool has_candidates;
    const struct ph_type *type;
    uintptr_t tag_mask, reference_tag;
    size_t size;     /* of the last block that was scanned by its bitmap */
    uint64_t bitmap; /* that block's strong fields */
    ph_mark_item *top;
    const ph_mark_item *limit;
    size_t effort;
};

PH_INLINE void resume_scan(struct scan *scan) {
    scan->top = scan->context.worker->top;
    scan->effort = scan->context.worker->effort;
}

PH_INLINE struct scan begin_scan(struct ph_worker *worker, bool shared) {
    const struct ph_pointer_filter *filter = &worker->marker->filter;
    struct scan scan = {.context = ph_mark_context_of(worker, shared),
                        .base = filter->base,
                        .address_mask = filter->address_mask,
                        .extent = filter->extent,
                        .has_candidates = ph_has_candidates(),
                        .limit = worker->bottom + PH_STACK_ITEMS};
    resume_scan(&scan);
    return scan;
}

PH_INLINE void end_scan(const struct scan *scan) {
    scan->context.worker->top = scan->top;
    scan->context.worker->effort = scan->effort;
}

PH_INLINE void set_type(struct scan *scan, const struct ph_type *type) {
    scan->type = type;
    scan->tag_mask = type->tag_mask;
    scan->reference_tag = type->reference_tag;
}

PH_INLINE void mark_field(void *argument, uintptr_t *field) {
    struct scan *scan = argument;
    const uintptr_t value = PH_LOAD_RELAXED(*(volatile uintptr_t *)field);
    const size_t offset = (value & scan->address_mask) - scan->base;
    if (offset >= scan->extent || (value & scan->tag_mask) != scan->reference_tag)
        return;
    scan->effort += PH_EFFORT_PER_POINTER;
    if (PH_UNLIKELY(scan->has_candidates) && ph_remember_if_candidate(offset, field))
        scan->effort += EFFORT_PER_NOTE;
    scan->top = ph_try_mark(scan->context, offset, scan->top);
    if (PH_UNLIKELY(scan->top >= scan->limit)) {
        end_scan(scan);
        ph_worker_overflow(scan->context.worker);
        resume_scan(scan);
    }
}

/* Parts of blocks. */

static void mark_fields(struct ph_worker *worker, struct ph_typed_part part,
                        enum ph_strength strength) {
    struct scan scan = begin_scan(worker, ph_has_helpers(worker));
    set_type(&scan, part.type);
    ph_visit_fields(part.type, strength, part.block, part.from, part.to, mark_field, &scan);
    end_scan(&scan);
}

void ph_scan_typed_part(struct ph_worker *worker, const struct ph_typed_part *part) {
    const struct ph_type *type = part->type;
    if (!type)
        return;
    if (type->trace) {
        worker->effort += part->to - part->from;
        type->trace(
            &(struct ph_trace){worker, type, part->block, part->size, part->from, part->to});
        return;
    }
    const bool has_weak = ph_type_has_fields(type, PH_WEAK);
    worker->effort += has_weak || ph_type_has_fields(type, PH_STRONG) ? part->to - part->from : 0;
    mark_fields(worker, *part, PH_STRONG);
    if (has_weak && worker->marker->table->keeps_weak_targets)
        mark_fields(worker, *part, PH_WEAK);
    else if (has_weak)
        ph_weak_fields_note(worker, part);
}

bool ph_find_typed_part(const struct ph_marker *marker, struct ph_scan_range range,
                        struct ph_typed_part *part) {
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
    *part = (struct ph_typed_part){ph_type_at(block, ph_mark_entry_shift(entry)), block,
                                   ph_mark_entry_size(marker->table, entry),
                                   range.from - (uintptr_t)block, range.to - (uintptr_t)block};
    return part->from <= part->to && part->to <= part->size;
}

/* Items. */

/* An item may be several neighbours. */
PH_NOINLINE void ph_scan_typed_item(struct ph_worker *worker, ph_mark_item item) {
    const struct ph_mark_table *table = worker->marker->table;
    const size_t offset = item >> PH_ITEM_SHIFT;
    const size_t size = ph_mark_entry(table, offset >> PH_SLICE_SHIFT)->size;
    ph_set_track_mode(table, offset, size, PH_TRACK_DENSE);
    const char *block = (const char *)worker->marker->filter.base + offset;
    for (const char *end = block + ph_mark_item_size(item); block < end; block += size) {
        const struct ph_type *type = ph_type_at(block, ph_log2(size));
        worker->effort += EFFORT_PER_BLOCK;
        ph_scan_typed_part(worker, &(struct ph_typed_part){type, block, size, 0, size});
    }
}

/* Starts to fetch an item's block and its type's entry, and returns that entry. */
PH_INLINE const ph_type_entry *prefetch(const struct scan *scan, ph_mark_item item) {
    const char *block = (const char *)scan->base + (item >> PH_ITEM_SHIFT);
    const ph_type_entry *entry = ph_type_entry_of(block, ph_log2(ph_mark_item_size(item)));
    __builtin_prefetch(block);
    __builtin_prefetch(entry);
    return entry;
}

/*
 * Scans an item by its type's bitmap, which serves for one short block with only strong fields.
 * Such a block lies within one slice.
 */
PH_INLINE void scan_item(struct scan *scan, _Atomic uint8_t *modes, ph_mark_item item,
                         const ph_type_entry *entry) {
    const size_t offset = item >> PH_ITEM_SHIFT, size = ph_mark_item_size(item);
    const struct ph_type *type = entry ? ph_type_in(entry) : NULL;
    if (PH_UNLIKELY(!type || size > type->bitmap_size ||
                    size != scan->context.entries[offset >> PH_SLICE_SHIFT].size ||
                    atomic_load_explicit(&modes[offset >> PH_SLICE_SHIFT], memory_order_relaxed) !=
                        PH_TRACK_DENSE)) {
        end_scan(scan);
        ph_scan_typed_item(scan->context.worker, item);
        resume_scan(scan);
        return;
    }
    /* A branch, unlike a load, lets the processor read the fields before it knows the type. */
    if (type != scan->type || size != scan->size) {
        set_type(scan, type);
        scan->size = size;
        scan->bitmap = type->bitmap & ph_bits_below(size / sizeof(uintptr_t));
    }
    scan->effort += EFFORT_PER_BLOCK + size;
    uintptr_t *const words = (uintptr_t *)(scan->base + offset);
    PH_FOR_EACH_BIT (word, scan->bitmap)
        mark_field(scan, words + word);
}

PH_INLINE void scan_items_as(struct ph_worker *worker, size_t until, bool shared) {
    struct scan scan = begin_scan(worker, shared);
    _Atomic uint8_t *const modes = worker->marker->table->track_modes.data;
    const ph_mark_item *const bottom = worker->bottom;
    ph_mark_item items[BATCH];
    const ph_type_entry *entries[BATCH];
    for (size_t count = 1; count && scan.effort < until;) {
        for (count = 0; count < BATCH && scan.top != bottom && ph_mark_item_is_typed(scan.top[-1]);
             count++)
            entries[count] = prefetch(&scan, items[count] = *--scan.top);
        for (size_t index = 0; index < count; index++) {
            if (PH_UNLIKELY(scan.effort >= until))
                *scan.top++ = items[index];
            else
                scan_item(&scan, modes, items[index], entries[index]);
        }
    }
    end_scan(&scan);
}

void ph_scan_typed_items(struct ph_worker *worker, size_t until) {
    if (ph_has_helpers(worker))
        scan_items_as(worker, until, true);
    else
        scan_items_as(worker, until, false);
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
