/*
 * A worker scans blocks and ranges, and marks (try_mark.h) what they point to. Short blocks are
 * prefetched in batches, copied side by side, and filtered as one. A lone chain, such as a linked
 * list, is followed block by block. Long blocks and ranges go through the page reader, since parts
 * of them may be protected or blank. Blocks that have a type go to exact.h.
 */
#include "lib/mark/mark.h"

#include "lib/mark/try_mark.h"
#include "lib/mark/weak_fields.h"
#include "lib/os/process/marker_process.h"

enum {
    /* Scanning this many blocks takes longer than fetching the next ones from memory. */
    BATCH = 64,
    /* With no more items than this on the stack, a batch costs more than it saves. */
    MAX_CHAINS = 4,
    /* A chain's block up to this size is read in place, 16 bytes at a time. */
    MAX_SHORT_SIZE = 128,
    /* Copying a block up to this size beside others costs less than filtering it by itself. */
    MAX_COPIED_SIZE = 256,
    /* Room for a batch of short blocks, on a task's small stack. */
    COPIES_SIZE = BATCH * MAX_SHORT_SIZE,
    /* Fixed costs, as the bytes that could be scanned in the same time. */
    EFFORT_PER_BLOCK = 64,
    EFFORT_PER_PIECE = 8192,
    /* A worker that is reading a range drains its stack at this depth, well before it overflows. */
    MAX_BACKLOG = 2048,
    /* A worker offers work to the others every few dozen microseconds. */
    EFFORT_BETWEEN_OFFERS = 512 * 1024,
    /* Other workers may repeat unpublished work, but for less than a millisecond. */
    EFFORT_BETWEEN_PUBLISHING = 16 * EFFORT_BETWEEN_OFFERS,
};

/* Returns an item's size if it has no type, and otherwise more than any class's. */
PH_INLINE size_t untyped_size(ph_mark_item item) {
    return item % (1 << PH_ITEM_SHIFT);
}

PH_INLINE bool is_short(ph_mark_item item) {
    return untyped_size(item) - 1 < MAX_SHORT_SIZE;
}

static void scan_bytes(struct ph_worker *worker, const char *bytes, size_t size) {
    ph_filter_run(&worker->marker->filter, bytes, size, ph_try_mark_offsets, worker);
}

struct reading {
    struct ph_worker *worker;
    ph_offsets_visitor *mark;
    size_t bytes;
};

static void filter_bytes(void *context, const char *bytes, size_t size) {
    struct reading *reading = context;
    reading->bytes += size;
    ph_filter_run(&reading->worker->marker->filter, bytes, size, reading->mark, reading->worker);
}

/* Passes the pointers in a range to `mark`, and returns the number of bytes that it read. */
static size_t read_range(struct ph_worker *worker, const struct ph_page_reader *pages,
                         struct ph_scan_range range, ph_offsets_visitor *mark) {
    struct reading reading = {worker, mark, 0};
    if (!ph_page_reader_visit(pages, range, filter_bytes, &reading))
        atomic_store_explicit(&worker->marker->read_failed, true, memory_order_relaxed);
    return reading.bytes;
}

static void scan_block(struct ph_worker *worker, size_t offset, size_t size,
                       ph_offsets_visitor *mark) {
    struct ph_marker *marker = worker->marker;
    const uintptr_t block = marker->filter.base + offset;
    worker->effort += size;
    ph_set_track_mode(marker->table, offset, size, PH_TRACK_DENSE);
    if (size < PH_MIN_MPROTECT_SIZE)
        scan_bytes(worker, (const char *)block, size);
    else
        read_range(worker, marker->pages,
                   (struct ph_scan_range){block, block + size, PH_ACCESS_PLAIN}, mark);
}

/*
 * Scans a block that is too long to copy, or defers a large one to be cut in pieces. A batch of
 * them could take milliseconds, so a pass with a deadline pushes them back after effort `until`.
 */
static PH_NOINLINE void scan_long(struct ph_worker *worker, ph_mark_item item, size_t until) {
    if (!ph_mark_item_size(item))
        ph_workers_defer(worker->marker, &item, 1);
    else if (worker->effort >= until && worker->marker->deadline != PH_NO_DEADLINE)
        *worker->top++ = item;
    else if (ph_mark_item_is_typed(item))
        ph_scan_typed_item(worker, item);
    else
        scan_block(worker, item >> PH_ITEM_SHIFT, ph_mark_item_size(item), ph_try_mark_new_offsets);
}

/* Sets the track mode for a block that is short enough to copy, and so lies within one slice. */
PH_INLINE void track_densely(_Atomic uint8_t *modes, ph_mark_item item) {
    _Atomic uint8_t *mode = &modes[item >> (PH_ITEM_SHIFT + PH_SLICE_SHIFT)];
    if (PH_UNLIKELY(atomic_load_explicit(mode, memory_order_relaxed) != PH_TRACK_DENSE))
        atomic_store_explicit(mode, PH_TRACK_DENSE, memory_order_relaxed);
}

/* Marks from unaligned pointers. `fifths` has ph_filter_sixteen's bits for the bytes at `at`. */
static PH_NOINLINE ph_mark_item *scan_unaligned(struct ph_worker *worker, const char *block,
                                                size_t size, size_t at, unsigned fifths,
                                                ph_mark_item *top) {
    const struct ph_marker *marker = worker->marker;
    PH_FOR_EACH_BIT (fifth, fifths) {
        const size_t start = at + fifth - PH_FIFTH_BYTE;
        const size_t offset = start <= size - sizeof(void *)
                                  ? ph_filter_offset(&marker->filter, block + start)
                                  : SIZE_MAX;
        if (offset < marker->filter.extent)
            top = ph_try_mark(ph_mark_context_of(worker, ph_has_helpers(worker)), offset, top);
    }
    return top;
}

/* Marks from 16 bytes of mangled pointers. libc keeps some in blocks too short for a jmp_buf. */
static PH_NOINLINE ph_mark_item *scan_mangled(struct ph_worker *worker, const char *bytes,
                                              ph_mark_item *top) {
    const struct ph_pointer_filter *filter = &worker->marker->filter;
    for (size_t at = 0; at < sizeof(ph_sixteen_bytes); at += sizeof(void *)) {
        const size_t offset = ph_filter_mangled_offset(filter, bytes + at);
        if (offset < filter->extent)
            top = ph_try_mark(ph_mark_context_of(worker, ph_has_helpers(worker)), offset, top);
    }
    return top;
}

/* Scans a block in place. Branches, unlike a loop over bits, let the processor load ahead. */
PH_INLINE ph_mark_item *scan_short(const struct ph_pointer_filter *filter,
                                   struct ph_mark_context context, const char *block, size_t size,
                                   ph_mark_item *top) {
    size_t at = 0;
    do {
        if (PH_UNLIKELY(ph_filter_sixteen_mangled(filter, block + at)))
            top = scan_mangled(context.worker, block + at, top);
        const unsigned fifths = ph_filter_sixteen(filter, block + at);
        if (!fifths)
            continue;
        const size_t first = ph_filter_offset(filter, block + at);
        const size_t second = ph_filter_offset(filter, block + at + sizeof(void *));
        if (first < filter->extent)
            top = ph_try_mark(context, first, top);
        if (second < filter->extent)
            top = ph_try_mark(context, second, top);
        const unsigned unaligned = fifths & ~(unsigned)PH_ALIGNED_FIFTHS;
        if (PH_UNLIKELY(unaligned))
            top = scan_unaligned(context.worker, block, size, at, unaligned, top);
    } while ((at += sizeof(ph_sixteen_bytes)) < size);
    return top;
}

/* Follows a chain, one block at a time, for as long as the stack stays shallow. */
PH_INLINE void scan_chain_as(struct ph_worker *worker, size_t until, bool shared) {
    const struct ph_marker *marker = worker->marker;
    const struct ph_pointer_filter filter = marker->filter;
    const struct ph_mark_context context = ph_mark_context_of(worker, shared);
    _Atomic uint8_t *const modes = marker->table->track_modes.data;
    ph_mark_item *const bottom = worker->bottom;
    ph_mark_item *top = worker->top;
    size_t effort = worker->effort;
    while (effort < until && (size_t)(top - bottom) - 1 < MAX_CHAINS && is_short(top[-1])) {
        const ph_mark_item item = *--top;
        effort += EFFORT_PER_BLOCK + PH_EFFORT_PER_POINTER;
        track_densely(modes, item);
        top = scan_short(&filter, context, (const char *)filter.base + (item >> PH_ITEM_SHIFT),
                         untyped_size(item), top);
    }
    worker->top = top;
    worker->effort = effort;
}

static PH_NOINLINE void scan_chain(struct ph_worker *worker, size_t until) {
    if (ph_has_helpers(worker))
        scan_chain_as(worker, until, true);
    else
        scan_chain_as(worker, until, false);
}

/* Copies up to MAX_COPIED_SIZE bytes. Overlapping moves serve many sizes without a loop. */
PH_INLINE void copy_block(char *to, const char *from, size_t size) {
#define COPY_PAIR(at, bytes)                \
    (memcpy(to + (at), from + (at), bytes), \
     memcpy(to + size - (at) - (bytes), from + size - (at) - (bytes), bytes))
    if (PH_LIKELY(size <= 32)) {
        COPY_PAIR(0, 16);
    } else if (size <= 64) {
        COPY_PAIR(0, 32);
    } else {
        const size_t second = ph_min(64, size - 64);
        COPY_PAIR(0, 64);
        COPY_PAIR(second, 64);
    }
#undef COPY_PAIR
}

struct batch {
    size_t count;
    ph_mark_item items[BATCH];
};

/* Prefetches up to MAX_COPIED_SIZE bytes of a block, with one branch on its size. */
PH_INLINE void prefetch_start(const char *base, ph_mark_item item) {
    const char *block = base + (item >> PH_ITEM_SHIFT);
    const size_t last = ph_mark_item_size(item) - 1;
    __builtin_prefetch(block);
    __builtin_prefetch(block + ph_min(last, PH_CACHE_LINE));
    if (last < PH_CACHE_LINE)
        return;
#pragma GCC unroll 4
    for (size_t at = 2 * (size_t)PH_CACHE_LINE; at <= MAX_COPIED_SIZE; at += PH_CACHE_LINE)
        __builtin_prefetch(block + ph_min(last, at));
}

/* Prefetches more of a long block. After 2 KiB the processor's own prefetcher has taken over. */
PH_INLINE void prefetch_rest(const char *base, ph_mark_item item) {
    const char *block = base + (item >> PH_ITEM_SHIFT);
    for (size_t at = MAX_COPIED_SIZE + PH_CACHE_LINE;
         at < ph_min(ph_mark_item_size(item), 2 * PH_KIB); at += PH_CACHE_LINE)
        __builtin_prefetch(block + at);
}

static void take_batch(struct ph_worker *worker, struct batch *batch) {
    const char *const base = (const char *)worker->marker->filter.base;
    const size_t count = ph_min((size_t)(worker->top - worker->bottom), BATCH);
    const ph_mark_item *const items = worker->top -= count;
    batch->count = count;
    for (size_t index = 0; index < count; index++) {
        const ph_mark_item item = items[index];
        batch->items[index] = item;
        prefetch_start(base, item);
    }
}

static void scan_copies(struct ph_worker *worker, char *copies, size_t length) {
    memset(copies + length, 0, PH_FILTER_STRIDE);
    scan_bytes(worker, copies, ph_round_up(length, PH_FILTER_STRIDE));
    worker->effort += length / 2;
}

/* Copies a batch's blocks side by side and scans them as one, with no branch on what each holds. */
static void scan_batch(struct ph_worker *worker, const struct batch *batch, size_t until) {
    _Atomic uint8_t *const modes = worker->marker->table->track_modes.data;
    const char *const base = (const char *)worker->marker->filter.base;
    alignas(PH_CACHE_LINE) char copies[COPIES_SIZE + MAX_COPIED_SIZE + PH_FILTER_STRIDE];
    size_t length = 0;
    for (size_t index = 0, count = batch->count; index < count; index++) {
        const ph_mark_item item = batch->items[index];
        if (PH_UNLIKELY(untyped_size(item) - 1 >= MAX_COPIED_SIZE)) {
            if (index + 1 < count)
                prefetch_rest(base, batch->items[index + 1]);
            scan_long(worker, item, until);
            continue;
        }
        track_densely(modes, item);
        copy_block(copies + length, base + (item >> PH_ITEM_SHIFT), untyped_size(item));
        length += untyped_size(item);
        if (PH_UNLIKELY(length > COPIES_SIZE)) {
            scan_copies(worker, copies, length);
            length = 0;
        }
    }
    scan_copies(worker, copies, length);
    worker->effort += batch->count * EFFORT_PER_BLOCK;
}

/* Scans batches while the stack is deep. Each is prefetched while the one before it is scanned. */
static PH_NOINLINE void scan_batches(struct ph_worker *worker, size_t until) {
    struct batch batches[2];
    struct batch *current = batches, *next = batches + 1;
    take_batch(worker, current);
    for (bool more = true; more;) {
        more = worker->effort < until &&
               current->count + (size_t)(worker->top - worker->bottom) > MAX_CHAINS;
        if (more)
            take_batch(worker, next);
        scan_batch(worker, current, until);
        next = current;
        current = batches + (current == batches);
    }
}

static void coordinate(struct ph_worker *worker) {
    if (worker->effort - worker->published_at >= EFFORT_BETWEEN_PUBLISHING)
        ph_publish_all_marks(worker);
    ph_worker_share_work(worker);
}

static bool has_own_work(struct ph_worker *worker) {
    struct ph_marker *marker = worker->marker;
    return worker->top != worker->bottom || (marker->watcher && marker->watcher->find_work(marker));
}

static void drain_stack(struct ph_worker *worker) {
    while (!ph_workers_are_done(worker->marker) && has_own_work(worker)) {
        const size_t until = worker->effort + EFFORT_BETWEEN_OFFERS;
        while (worker->effort < until && has_own_work(worker)) {
            /* Only ph_try_mark_offsets pins, so that a chain need not test for it. */
            if (!ph_has_candidates())
                scan_chain(worker, until);
            if (worker->top == worker->bottom)
                continue;
            if (ph_mark_item_is_typed(worker->top[-1]))
                ph_scan_typed_items(worker, until);
            else
                scan_batches(worker, until);
        }
        coordinate(worker);
    }
}

static void mark_and_drain(void *context, const size_t *offsets, size_t count) {
    struct ph_worker *worker = context;
    ph_try_mark_new_offsets(worker, offsets, count);
    if (worker->top - worker->bottom >= MAX_BACKLOG)
        drain_stack(worker);
}

static void scan_typed_piece(struct ph_worker *worker, struct ph_typed_part part) {
    worker->read_nothing = false;
    /* A trace function may scan more than it is asked to, so it is asked once. */
    const size_t step = part.type && !part.type->trace ? MAX_BACKLOG * sizeof(void *) : part.size;
    for (const size_t end = part.to; part.from < end; part.from = part.to) {
        part.to = ph_min(ph_round_down(part.from, sizeof(void *)) + step, end);
        ph_scan_typed_part(worker, &part);
        if (worker->top - worker->bottom >= MAX_BACKLOG)
            drain_stack(worker);
    }
}

static void scan_piece(struct ph_worker *worker, struct ph_scan_range piece) {
    struct ph_marker *marker = worker->marker;
    const size_t offset = piece.from - marker->filter.base, size = piece.to - piece.from;
    struct ph_typed_part part;
    if (ph_find_typed_part(marker, piece, &part)) {
        scan_typed_piece(worker, part);
        return;
    }
    const size_t bytes = read_range(worker, marker->pages, piece, mark_and_drain);
    worker->effort += bytes + EFFORT_PER_PIECE;
    worker->read_nothing = !bytes;
    if (offset >= marker->filter.extent) {
        ph_add(&marker->root_bytes, bytes);
        return;
    }
    ph_add(&marker->untouched_bytes, ph_excess(size, bytes));
    /* A part of a large block that proves to be mostly written gets the quicker dirty queries. */
    if (piece.access == PH_ACCESS_PRIVATE && bytes > size / 2 &&
        ph_mark_entry(marker->table, offset >> PH_SLICE_SHIFT)->has_pointers)
        ph_set_track_mode(marker->table, offset, ph_excess(size, sizeof(void *)), PH_TRACK_DENSE);
}

/* Does one worker's part in a pass: takes work until there is none. */
static void work(struct ph_worker *worker) {
    memset(worker->recent, 0, sizeof worker->recent);
    worker->published_at = worker->effort;
    ph_make_calls(worker);
    for (struct ph_scan_range piece; drain_stack(worker), ph_worker_take_work(worker, &piece);) {
        if (!piece.to)
            continue;
        scan_piece(worker, piece);
        coordinate(worker);
    }
    ph_publish_all_marks(worker);
}

bool ph_marker_init(struct ph_marker *marker, struct ph_mark_table *table) {
    memset(marker, 0, offsetof(struct ph_marker, pool));
    marker->table = table;
    marker->work = work;
    return ph_workers_start(marker);
}

void ph_mark_prepare(struct ph_marker *marker, const struct ph_page_reader *pages,
                     const ph_scan_range_vector *ranges) {
    marker->scan_ranges = ranges;
    marker->pages = pages;
    ph_filter_init(&marker->filter, ph_base(marker->table->space),
                   ph_slice_bytes(marker->table->slices));
    ph_renew_calls(marker);
}

void ph_mark_pointer(struct ph_marker *marker, const void *pointer) {
    const size_t offset = ph_filter_offset(&marker->filter, (const char *)&pointer);
    ph_try_mark_offsets(&marker->first, &offset, offset < marker->filter.extent);
}

void ph_mark_movable(struct ph_marker *marker, const void *pointer) {
    const size_t offset = ph_filter_offset(&marker->filter, (const char *)&pointer);
    ph_try_mark_without_pinning(&marker->first, &offset, offset < marker->filter.extent);
}

void ph_mark_bytes(struct ph_marker *marker, const void *bytes, size_t size) {
    scan_bytes(&marker->first, bytes, size);
}

bool ph_mark_range(struct ph_marker *marker, const struct ph_page_reader *pages,
                   struct ph_scan_range range) {
    return read_range(&marker->first, pages, range, ph_try_mark_offsets) != 0;
}

void ph_mark_contents(struct ph_marker *marker, const void *block) {
    const size_t offset = (uintptr_t)block - marker->filter.base;
    const struct ph_mark_entry *entry = ph_mark_entry(marker->table, offset >> PH_SLICE_SHIFT);
    const size_t size = ph_mark_entry_size(marker->table, entry);
    const struct ph_scan_range range = {(uintptr_t)block, (uintptr_t)block + size, PH_ACCESS_PLAIN};
    if (!entry->has_pointers)
        return;
    struct ph_typed_part part;
    if (ph_find_typed_part(marker, range, &part)) {
        ph_set_track_mode(marker->table, offset, size, PH_TRACK_DENSE);
        ph_scan_typed_part(&marker->first, &part);
    } else {
        scan_block(&marker->first, offset, size, ph_try_mark_offsets);
    }
}

bool ph_mark_watched_pass(struct ph_marker *marker, const struct ph_mark_watcher *watcher,
                          uint64_t deadline) {
    const size_t max_helpers = marker->max_helpers;
    marker->max_helpers = 0;
    marker->watcher = watcher;
    atomic_store_explicit(&marker->has_helpers, true, memory_order_relaxed);
    const bool is_done = ph_workers_make_pass(marker, deadline);
    marker->watcher = NULL;
    marker->max_helpers = max_helpers;
    return is_done;
}

void ph_mark_in_marker_process(struct ph_marker *marker) {
    while (!ph_workers_make_pass(marker, PH_WITHIN_BUDGET))
        ph_marker_process_yield();
    ph_weak_fields_sift(marker);
}

bool ph_mark_drain(struct ph_marker *marker) {
    ph_workers_make_pass(marker, PH_NO_DEADLINE);
    return !atomic_load_explicit(&marker->read_failed, memory_order_relaxed);
}
