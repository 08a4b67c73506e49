#include "lib/mark/scan.h"

#include "lib/mark/try_mark.h"

enum {
    /* Scanning this many blocks takes longer than fetching the next ones from memory. */
    BATCH = 64,
    /* With no more than this on the stack, a batch costs more than it saves. */
    MAX_CHAINS = 4,
    /* Up to here, a chain's block is read in place, 16 bytes at a time. */
    MAX_SHORT_SIZE = 128,
    /* Up to here, to copy a block beside others costs less than to sift it by itself. */
    MAX_COPIED_SIZE = 256,
    /* Room for a batch of short ones, on a task's small stack. */
    COPIES_SIZE = BATCH * MAX_SHORT_SIZE,
    /* In bytes scanned, which take about as long. */
    EFFORT_PER_BLOCK = 64,
    EFFORT_PER_PIECE = 8192,
    /* While it reads a region, a worker turns to its stack when that is this deep. */
    MAX_BACKLOG = 2048,
    /* Between two offers of work to others: some dozens of microseconds. */
    EFFORT_BETWEEN_OFFERS = 512 * 1024,
    /* Under a millisecond, in which others may repeat a worker's work. */
    EFFORT_BETWEEN_PUBLISHING = 16 * EFFORT_BETWEEN_OFFERS,
    /* The places of aligned pointers in the result of ph_filter_sixteen. */
    FIRST_WORD = 1 << PH_FIFTH_BYTE,
    SECOND_WORD = FIRST_WORD << sizeof(void *),
};

PH_INLINE bool is_short(ph_mark_item item) {
    return ph_mark_item_size(item) - 1 < MAX_SHORT_SIZE;
}

void ph_scan_bytes(void *worker, const char *bytes, size_t size) {
    ph_filter_run(&((struct ph_worker *)worker)->marker->filter, bytes, size, ph_try_mark_offsets,
                  worker);
}

static void read_region(struct ph_marker *marker, struct ph_scan_range region,
                        ph_bytes_visitor *visit, void *context) {
    if (!ph_page_reader_visit(marker->pages, region, visit, context))
        atomic_store_explicit(&marker->failed, true, memory_order_relaxed);
}

static void scan_array_bytes(void *worker, const char *bytes, size_t size) {
    ph_filter_run(&((struct ph_worker *)worker)->marker->filter, bytes, size,
                  ph_try_mark_new_offsets, worker);
}

static void scan_block(struct ph_worker *worker, size_t offset, size_t size,
                       ph_bytes_visitor *scan_pages) {
    struct ph_marker *marker = worker->marker;
    const uintptr_t block = marker->filter.base + offset;
    worker->effort += size;
    ph_set_scan_state(marker->table, offset, size, PH_SCANNED_DENSE);
    if (size < PH_MIN_PROTECTED_SIZE)
        ph_scan_bytes(worker, (const char *)block, size);
    else
        read_region(marker, (struct ph_scan_range){block, block + size, PH_ACCESS_PLAIN},
                    scan_pages, worker);
}

void ph_scan_block(struct ph_worker *worker, size_t offset, size_t size) {
    scan_block(worker, offset, size, ph_scan_bytes);
}

/* Past `until` it waits on the stack, since a batch of these could take milliseconds. */
static PH_NOINLINE void scan_long(struct ph_worker *worker, ph_mark_item item, size_t until) {
    if (!ph_mark_item_size(item))
        ph_workers_defer(worker->marker, &item, 1);
    else if (worker->effort >= until && worker->marker->worker_limit)
        *worker->top++ = item;
    else
        scan_block(worker, item >> PH_ITEM_SHIFT, ph_mark_item_size(item), scan_array_bytes);
}

/* A block that is short enough to be copied lies within one slice. */
PH_INLINE void note_short(_Atomic uint8_t *states, ph_mark_item item) {
    _Atomic uint8_t *state = &states[item >> (PH_ITEM_SHIFT + PH_SLICE_SHIFT)];
    if (PH_UNLIKELY(atomic_load_explicit(state, memory_order_relaxed) != PH_SCANNED_DENSE))
        atomic_store_explicit(state, PH_SCANNED_DENSE, memory_order_relaxed);
}

/* `fifths` is what ph_filter_sixteen said of the bytes at `at` in the block. */
static PH_NOINLINE ph_mark_item *scan_unaligned(struct ph_worker *worker, const char *block,
                                                size_t size, size_t at, unsigned fifths,
                                                ph_mark_item *top) {
    const struct ph_marker *marker = worker->marker;
    PH_FOR_EACH_BIT (fifth, fifths) {
        const size_t place = at + fifth - PH_FIFTH_BYTE;
        const size_t offset = place <= size - sizeof(void *)
                                  ? ph_filter_offset(&marker->filter, block + place)
                                  : SIZE_MAX;
        if (offset < marker->filter.extent)
            top = ph_try_mark(ph_mark_context_of(worker, ph_has_helpers(worker)), offset, top);
    }
    return top;
}

/* Of 16 bytes. libc mangles pointers in blocks that are far too short for a jmp_buf. */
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

/* Branches, unlike a loop over bits, let the processor load a pointer before it knows of one. */
PH_INLINE ph_mark_item *scan_short(const struct ph_pointer_filter *filter,
                                   struct ph_mark_context claims, const char *block, size_t size,
                                   ph_mark_item *top) {
    size_t at = 0;
    do {
        if (PH_UNLIKELY(ph_filter_sixteen_mangled(filter, block + at)))
            top = scan_mangled(claims.worker, block + at, top);
        const unsigned fifths = ph_filter_sixteen(filter, block + at);
        if (!fifths)
            continue;
        const size_t first = ph_filter_offset(filter, block + at);
        const size_t second = ph_filter_offset(filter, block + at + sizeof(void *));
        if (first < filter->extent)
            top = ph_try_mark(claims, first, top);
        if (second < filter->extent)
            top = ph_try_mark(claims, second, top);
        const unsigned unaligned = fifths & ~(unsigned)(FIRST_WORD | SECOND_WORD);
        if (PH_UNLIKELY(unaligned))
            top = scan_unaligned(claims.worker, block, size, at, unaligned, top);
    } while ((at += sizeof(ph_sixteen_bytes)) < size);
    return top;
}

/* Follows a chain, one block at a time, for as long as the stack stays shallow. */
PH_INLINE void scan_chain_as(struct ph_worker *worker, size_t until, bool shared) {
    const struct ph_marker *marker = worker->marker;
    const struct ph_pointer_filter filter = marker->filter;
    const struct ph_mark_context claims = ph_mark_context_of(worker, shared);
    _Atomic uint8_t *const states = marker->table->states.data;
    ph_mark_item *const bottom = worker->bottom;
    ph_mark_item *top = worker->top;
    size_t effort = worker->effort;
    while (effort < until && (size_t)(top - bottom) - 1 < MAX_CHAINS && is_short(top[-1])) {
        const ph_mark_item item = *--top;
        effort += EFFORT_PER_BLOCK + PH_EFFORT_PER_POINTER;
        note_short(states, item);
        top = scan_short(&filter, claims, (const char *)filter.base + (item >> PH_ITEM_SHIFT),
                         ph_mark_item_size(item), top);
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

/* Moves that may overlap serve a range of sizes without a loop. */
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

/* All of a block that will be copied, with one branch on its size. */
PH_INLINE void fetch_start(const char *base, ph_mark_item item) {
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

/* Past this much, the processor has noticed. */
PH_INLINE void fetch_rest(const char *base, ph_mark_item item) {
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
        fetch_start(base, item);
    }
}

static void sift_copies(struct ph_worker *worker, char *copies, size_t length) {
    memset(copies + length, 0, PH_FILTER_STRIDE);
    ph_scan_bytes(worker, copies, ph_round_up(length, PH_FILTER_STRIDE));
    worker->effort += length / 2;
}

/* Side by side, blocks are sifted as one long one, with no branch on what each holds. */
static void scan_batch(struct ph_worker *worker, const struct batch *batch, size_t until) {
    _Atomic uint8_t *const states = worker->marker->table->states.data;
    const char *const base = (const char *)worker->marker->filter.base;
    alignas(PH_CACHE_LINE) char copies[COPIES_SIZE + MAX_COPIED_SIZE + PH_FILTER_STRIDE];
    size_t length = 0;
    for (size_t index = 0, count = batch->count; index < count; index++) {
        const ph_mark_item item = batch->items[index];
        if (PH_UNLIKELY(ph_mark_item_size(item) - 1 >= MAX_COPIED_SIZE)) {
            if (index + 1 < count)
                fetch_rest(base, batch->items[index + 1]);
            scan_long(worker, item, until);
            continue;
        }
        note_short(states, item);
        copy_block(copies + length, base + (item >> PH_ITEM_SHIFT), ph_mark_item_size(item));
        length += ph_mark_item_size(item);
        if (PH_UNLIKELY(length > COPIES_SIZE)) {
            sift_copies(worker, copies, length);
            length = 0;
        }
    }
    sift_copies(worker, copies, length);
    worker->effort += batch->count * EFFORT_PER_BLOCK;
}

/* Each batch is fetched into the cache while the one before it is scanned. */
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

static void keep_in_touch(struct ph_worker *worker) {
    if (worker->effort - worker->published_at >= EFFORT_BETWEEN_PUBLISHING)
        ph_publish_all_marks(worker);
    ph_worker_share_work(worker);
}

static void empty_stack(struct ph_worker *worker) {
    while (worker->top != worker->bottom && !ph_workers_are_done(worker->marker)) {
        const size_t until = worker->effort + EFFORT_BETWEEN_OFFERS;
        while (worker->effort < until && worker->top != worker->bottom) {
            scan_chain(worker, until);
            if (worker->top != worker->bottom)
                scan_batches(worker, until);
        }
        keep_in_touch(worker);
    }
}

static void claim_in_region(void *context, const size_t *offsets, size_t count) {
    struct ph_worker *worker = context;
    ph_try_mark_new_offsets(worker, offsets, count);
    if (worker->top - worker->bottom >= MAX_BACKLOG)
        empty_stack(worker);
}

struct reading {
    struct ph_worker *worker;
    size_t bytes;
};

static void scan_region_bytes(void *context, const char *bytes, size_t size) {
    struct reading *reading = context;
    struct ph_worker *worker = reading->worker;
    reading->bytes += size;
    ph_filter_run(&worker->marker->filter, bytes, size, claim_in_region, worker);
}

static void scan_piece(struct ph_worker *worker, struct ph_scan_range piece) {
    struct ph_marker *marker = worker->marker;
    const size_t offset = piece.from - marker->filter.base, size = piece.to - piece.from;
    struct reading reading = {worker, 0};
    read_region(marker, piece, scan_region_bytes, &reading);
    worker->effort += reading.bytes + EFFORT_PER_PIECE;
    worker->read_nothing = !reading.bytes;
    if (offset >= marker->filter.extent) {
        ph_add(&marker->root_bytes, reading.bytes);
        return;
    }
    ph_add(&marker->untouched_bytes, ph_excess(size, reading.bytes));
    if (piece.access == PH_ACCESS_PRIVATE && reading.bytes > size / 2 &&
        ph_mark_entry(marker->table, offset >> PH_SLICE_SHIFT)->scanned)
        ph_set_scan_state(marker->table, offset, ph_excess(size, sizeof(void *)), PH_SCANNED_DENSE);
}

void ph_scan_work(struct ph_worker *worker) {
    memset(worker->recent, 0, sizeof worker->recent);
    worker->published_at = worker->effort;
    for (struct ph_scan_range piece; empty_stack(worker), ph_worker_take_work(worker, &piece);) {
        if (!piece.to)
            continue;
        scan_piece(worker, piece);
        keep_in_touch(worker);
    }
    ph_publish_all_marks(worker);
}
