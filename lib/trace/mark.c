#include "lib/trace/mark.h"

#include "lib/os/deputy.h"
#include "policies/padding.h"

enum {
    /* Scanning this many blocks takes longer than fetching the next ones from memory. */
    BATCH = 64,
    /* With no more than this on the stack, a batch costs more than it saves. */
    MOST_CHAINS = 4,
    /* A jmp_buf does not fit in a short block. */
    MOST_SHORT_SIZE = 128,
    /* Effort is counted in bytes scanned. These take about as long. */
    EFFORT_PER_POINTER = 32,
    EFFORT_PER_BLOCK = 64,
    EFFORT_PER_PIECE = 8192,
    /* Between two offers of work to others: some dozens of microseconds. */
    EFFORT_BETWEEN_OFFERS = 512 * 1024,
    /* While it reads a region, a worker turns to its stack when that is this deep. */
    MOST_BACKLOG = 2048,
    /* The places of aligned pointers in the result of ph_sieve_sixteen. */
    FIRST_WORD = 1 << PH_SIEVE_LAG,
    SECOND_WORD = FIRST_WORD << sizeof(void *),
};
_Static_assert(2 * PH_SIEVE_BATCH <= PH_STACK_SLACK, "an offset can mark two blocks");

/* What the inner loops keep in registers. `shared` is a constant in each copy of them. */
struct view {
    struct ph_worker *worker;
    const struct ph_chart_entry *entries;
    _Atomic uint64_t *unreached;
    bool shared;
};

PH_INLINE struct view view_of(struct ph_worker *worker, bool shared) {
    const struct ph_chart *chart = worker->crew->chart;
    return (struct view){worker, chart->entries.data, chart->unreached.data, shared};
}

static bool has_helpers(const struct ph_worker *worker) {
    return atomic_load_explicit(&worker->crew->has_helpers, memory_order_relaxed);
}

PH_INLINE void publish(struct ph_pending *pending, _Atomic uint64_t *next_word) {
    if (pending->word)
        atomic_fetch_and_explicit(pending->word, ~pending->bits, memory_order_relaxed);
    *pending = (struct ph_pending){next_word, 0};
}

static void publish_all(struct ph_worker *worker) {
    for (size_t index = 0; index < PH_PENDING_WORDS && has_helpers(worker); index++)
        publish(&worker->pending[index], NULL);
}

/* False if the block was marked already. */
PH_INLINE bool claim(struct view view, size_t word_index, size_t place) {
    _Atomic uint64_t *word = &view.unreached[word_index];
    const uint64_t bits = atomic_load_explicit(word, memory_order_relaxed);
    if (!(bits >> place & 1))
        return false;
    if (!view.shared) {
        atomic_store_explicit(word, bits & ~ph_bit(place), memory_order_relaxed);
        return true;
    }
    struct ph_pending *pending = &view.worker->pending[word_index % PH_PENDING_WORDS];
    if (PH_UNLIKELY(pending->word != word))
        publish(pending, word);
    else if (pending->bits >> place & 1)
        return false;
    pending->bits |= ph_bit(place);
    return true;
}

/* The functions that take the top of a stack return the new one. */

PH_INLINE ph_item *mark_in(struct view view, const struct ph_chart_entry *entry, size_t offset,
                           ph_item *top) {
    const size_t index = ph_chart_index(entry, offset);
    if (claim(view, entry->word + index / PH_WORD_BITS, index % PH_WORD_BITS) && entry->scanned)
        *top++ = ph_item_of(entry, index);
    return top;
}

/* The lead of a run's first block lies in the slot before. */
static PH_COLD ph_item *mark_in_next_slot(struct ph_worker *worker, size_t offset, ph_item *top) {
    const struct view view = view_of(worker, has_helpers(worker));
    const struct ph_chart_entry *next = &view.entries[(offset >> PH_SLOT_SHIFT) + 1];
    return offset >= next->origin ? mark_in(view, next, offset, top) : top;
}

PH_INLINE ph_item *mark(struct view view, size_t offset, ph_item *top) {
    if (PH_UNLIKELY(offset % PH_SLOT_SIZE >= PH_SLOT_SIZE - PH_LONGEST_LEAD))
        top = mark_in_next_slot(view.worker, offset, top);
    return mark_in(view, &view.entries[offset >> PH_SLOT_SHIFT], offset, top);
}

PH_INLINE void mark_each(struct view view, const size_t *offsets, size_t count) {
    ph_item *top = view.worker->top;
    for (const size_t *end = offsets + count; offsets != end; offsets++)
        top = mark(view, *offsets, top);
    view.worker->top = top;
}

static void mark_offsets(void *context, const size_t *offsets, size_t count) {
    struct ph_worker *worker = context;
    worker->effort += count * EFFORT_PER_POINTER;
    if (has_helpers(worker))
        mark_each(view_of(worker, true), offsets, count);
    else
        mark_each(view_of(worker, false), offsets, count);
    if (worker->top - worker->bottom >= PH_STACK_ITEMS)
        ph_crew_spill(worker);
}

PH_INLINE bool is_short(ph_item item) {
    return ph_item_size(item) - 1 < MOST_SHORT_SIZE;
}

static void scan_bytes(void *worker, const char *bytes, size_t size) {
    ph_sieve_run(&((struct ph_worker *)worker)->crew->sieve, bytes, size, mark_offsets, worker);
}

static void read_region(struct ph_crew *crew, struct ph_region region, ph_bytes_visitor *visit,
                        void *context) {
    if (!ph_pages_read(crew->pages, region, visit, context))
        atomic_store_explicit(&crew->failed, true, memory_order_relaxed);
}

static void scan_block(struct ph_worker *worker, size_t offset, size_t size) {
    struct ph_crew *crew = worker->crew;
    const uintptr_t block = crew->sieve.base + offset;
    worker->effort += size;
    ph_chart_note(crew->chart, offset, size, PH_SLOT_DENSE);
    if (size < PH_LEAST_PROTECTED_SIZE)
        scan_bytes(worker, (const char *)block, size);
    else
        read_region(crew, (struct ph_region){block, block + size, PH_ACCESS_PLAIN}, scan_bytes,
                    worker);
}

/* Past `until` it waits on the stack, since a batch of these could take milliseconds. */
static PH_NOINLINE void scan_long(struct ph_worker *worker, ph_item item, size_t until) {
    if (!ph_item_size(item))
        ph_crew_put_off(worker->crew, &item, 1);
    else if (worker->effort >= until && worker->crew->allowance)
        *worker->top++ = item;
    else
        scan_block(worker, item >> PH_ITEM_SHIFT, ph_item_size(item));
}

/* A short block lies within one slot. */
PH_INLINE void note_short(_Atomic uint8_t *states, ph_item item) {
    _Atomic uint8_t *state = &states[item >> (PH_ITEM_SHIFT + PH_SLOT_SHIFT)];
    if (PH_UNLIKELY(atomic_load_explicit(state, memory_order_relaxed) != PH_SLOT_DENSE))
        atomic_store_explicit(state, PH_SLOT_DENSE, memory_order_relaxed);
}

/* `fifths` is what ph_sieve_sixteen said of the bytes at `at` in the block. */
static PH_NOINLINE ph_item *scan_unaligned(struct ph_worker *worker, const char *block, size_t size,
                                           size_t at, unsigned fifths, ph_item *top) {
    const struct ph_crew *crew = worker->crew;
    PH_FOR_EACH_BIT (fifth, fifths) {
        const size_t place = at + fifth - PH_SIEVE_LAG;
        const size_t offset = place <= size - sizeof(void *)
                                  ? ph_sieve_offset(&crew->sieve, block + place)
                                  : SIZE_MAX;
        if (offset < crew->sieve.extent)
            top = mark(view_of(worker, has_helpers(worker)), offset, top);
    }
    return top;
}

/* Branches, unlike a loop over bits, let the processor load a pointer before it knows of one. */
PH_INLINE ph_item *scan_short(const struct ph_sieve *sieve, struct view view, const char *block,
                              size_t size, ph_item *top) {
    size_t at = 0;
    do {
        const unsigned fifths = ph_sieve_sixteen(sieve, block + at);
        if (!fifths)
            continue;
        const size_t first = ph_sieve_offset(sieve, block + at);
        const size_t second = ph_sieve_offset(sieve, block + at + sizeof(void *));
        if (first < sieve->extent)
            top = mark(view, first, top);
        if (second < sieve->extent)
            top = mark(view, second, top);
        const unsigned unaligned = fifths & ~(unsigned)(FIRST_WORD | SECOND_WORD);
        if (PH_UNLIKELY(unaligned))
            top = scan_unaligned(view.worker, block, size, at, unaligned, top);
    } while ((at += sizeof(ph_sixteen_bytes)) < size);
    return top;
}

/* Follows a chain, one block at a time, for as long as the stack stays shallow. */
PH_INLINE void scan_chain_as(struct ph_worker *worker, size_t until, bool shared) {
    const struct ph_crew *crew = worker->crew;
    const struct ph_sieve sieve = crew->sieve;
    const struct view view = view_of(worker, shared);
    _Atomic uint8_t *const states = crew->chart->states.data;
    ph_item *const bottom = worker->bottom;
    ph_item *top = worker->top;
    size_t effort = worker->effort;
    while (effort < until && (size_t)(top - bottom) - 1 < MOST_CHAINS && is_short(top[-1])) {
        const ph_item item = *--top;
        effort += EFFORT_PER_BLOCK + EFFORT_PER_POINTER;
        note_short(states, item);
        top = scan_short(&sieve, view, (const char *)sieve.base + (item >> PH_ITEM_SHIFT),
                         ph_item_size(item), top);
    }
    worker->top = top;
    worker->effort = effort;
}

static PH_NOINLINE void scan_chain(struct ph_worker *worker, size_t until) {
    if (has_helpers(worker))
        scan_chain_as(worker, until, true);
    else
        scan_chain_as(worker, until, false);
}

/* Two moves that may overlap serve a range of sizes without a loop. */
PH_INLINE void copy_short(char *to, const char *from, size_t size) {
#define COPY_ENDS(bytes) \
    (memcpy(to, from, bytes), memcpy(to + size - (bytes), from + size - (bytes), bytes))
    if (PH_LIKELY(size <= 32))
        COPY_ENDS(16);
    else if (size <= 64)
        COPY_ENDS(32);
    else
        COPY_ENDS(64);
#undef COPY_ENDS
}

struct batch {
    size_t count;
    ph_item items[BATCH];
};

static void take_batch(struct ph_worker *worker, struct batch *batch) {
    const char *const base = (const char *)worker->crew->sieve.base;
    const size_t count = ph_min((size_t)(worker->top - worker->bottom), BATCH);
    const ph_item *const items = worker->top -= count;
    batch->count = count;
    for (size_t index = 0; index < count; index++) {
        const ph_item item = items[index];
        batch->items[index] = item;
        __builtin_prefetch(base + (item >> PH_ITEM_SHIFT));
    }
}

/* Past this much, the processor has noticed. */
PH_INLINE void fetch_long(const char *base, ph_item item) {
    const char *block = base + (item >> PH_ITEM_SHIFT);
    for (size_t at = PH_CACHE_LINE; at < ph_min(ph_item_size(item), 2 * PH_KIB);
         at += PH_CACHE_LINE)
        __builtin_prefetch(block + at);
}

/* Side by side, short blocks are sifted as one long one, with no branch on what each holds. */
static void scan_batch(struct ph_worker *worker, const struct batch *batch, size_t until) {
    _Atomic uint8_t *const states = worker->crew->chart->states.data;
    const struct ph_sieve *sieve = &worker->crew->sieve;
    const char *const base = (const char *)sieve->base;
    alignas(PH_CACHE_LINE) char copies[BATCH * MOST_SHORT_SIZE + PH_SIEVE_STRIDE];
    size_t length = 0;
    for (size_t index = 0, count = batch->count; index < count; index++) {
        const ph_item item = batch->items[index];
        if (PH_UNLIKELY(!is_short(item))) {
            if (index + 1 < count)
                fetch_long(base, batch->items[index + 1]);
            scan_long(worker, item, until);
            continue;
        }
        note_short(states, item);
        copy_short(copies + length, base + (item >> PH_ITEM_SHIFT), ph_item_size(item));
        length += ph_item_size(item);
    }
    memset(copies + length, 0, PH_SIEVE_STRIDE);
    ph_sieve_run(sieve, copies, ph_round_up(length, PH_SIEVE_STRIDE), mark_offsets, worker);
    worker->effort += batch->count * EFFORT_PER_BLOCK;
}

/* Each batch is fetched into the cache while the one before it is scanned. */
static PH_NOINLINE void scan_batches(struct ph_worker *worker, size_t until) {
    struct batch batches[2];
    struct batch *current = batches, *next = batches + 1;
    take_batch(worker, current);
    for (bool more = true; more;) {
        more = worker->effort < until &&
               current->count + (size_t)(worker->top - worker->bottom) > MOST_CHAINS;
        if (more)
            take_batch(worker, next);
        scan_batch(worker, current, until);
        next = current;
        current = batches + (current == batches);
    }
}

static void empty_stack(struct ph_worker *worker) {
    while (worker->top != worker->bottom && !ph_crew_is_done(worker->crew)) {
        const size_t until = worker->effort + EFFORT_BETWEEN_OFFERS;
        while (worker->effort < until && worker->top != worker->bottom) {
            scan_chain(worker, until);
            if (worker->top != worker->bottom)
                scan_batches(worker, until);
        }
        publish_all(worker);
        ph_crew_share(worker);
    }
}

static void mark_offsets_in_region(void *context, const size_t *offsets, size_t count) {
    struct ph_worker *worker = context;
    mark_offsets(worker, offsets, count);
    if (worker->top - worker->bottom >= MOST_BACKLOG)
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
    ph_sieve_run(&worker->crew->sieve, bytes, size, mark_offsets_in_region, worker);
}

static void scan_piece(struct ph_worker *worker, struct ph_region piece) {
    struct ph_crew *crew = worker->crew;
    const size_t offset = piece.from - crew->sieve.base, size = piece.to - piece.from;
    struct reading reading = {worker, 0};
    read_region(crew, piece, scan_region_bytes, &reading);
    worker->effort += reading.bytes + EFFORT_PER_PIECE;
    worker->read_nothing = !reading.bytes;
    if (offset >= crew->sieve.extent) {
        ph_add(&crew->root_bytes, reading.bytes);
        return;
    }
    ph_add(&crew->untouched_bytes, ph_excess(size, reading.bytes));
    if (piece.access == PH_ACCESS_PRIVATE && reading.bytes > size / 2 &&
        ph_chart_entry(crew->chart, offset >> PH_SLOT_SHIFT)->scanned)
        ph_chart_note(crew->chart, offset, ph_excess(size, sizeof(void *)), PH_SLOT_DENSE);
}

static void work(struct ph_worker *worker) {
    for (struct ph_region piece; empty_stack(worker), ph_crew_take(worker, &piece);) {
        if (!piece.to)
            continue;
        scan_piece(worker, piece);
        publish_all(worker);
        ph_crew_share(worker);
    }
}

bool ph_mark_start(struct ph_crew *crew, struct ph_chart *chart) {
    memset(crew, 0, offsetof(struct ph_crew, pool));
    crew->chart = chart;
    crew->work = work;
    return ph_crew_start(crew);
}

void ph_mark_prepare(struct ph_crew *crew, const struct ph_pages *pages) {
    crew->pages = pages;
    crew->allowance = NULL;
    ph_sieve_start(&crew->sieve, ph_base(crew->chart->space), ph_slot_bytes(crew->chart->slots));
}

void ph_mark_pointer(struct ph_crew *crew, const void *pointer) {
    const size_t offset = ph_sieve_offset(&crew->sieve, (const char *)&pointer);
    mark_offsets(&crew->first, &offset, offset < crew->sieve.extent);
}

void ph_mark_bytes(struct ph_crew *crew, const void *bytes, size_t size) {
    scan_bytes(&crew->first, bytes, size);
}

static void mark_region_bytes(void *context, const char *bytes, size_t size) {
    struct reading *reading = context;
    reading->bytes += size;
    scan_bytes(reading->worker, bytes, size);
}

size_t ph_mark_region(struct ph_crew *crew, const struct ph_pages *pages, struct ph_region region) {
    struct reading reading = {&crew->first, 0};
    if (!ph_pages_read(pages, region, mark_region_bytes, &reading))
        atomic_store_explicit(&crew->failed, true, memory_order_relaxed);
    return reading.bytes;
}

void ph_mark_contents(struct ph_crew *crew, const void *block) {
    const size_t offset = (uintptr_t)block - crew->sieve.base;
    const struct ph_chart_entry *entry = ph_chart_entry(crew->chart, offset >> PH_SLOT_SHIFT);
    if (entry->scanned)
        scan_block(&crew->first, offset, ph_chart_size(crew->chart, entry));
}

void ph_mark_add_regions(struct ph_crew *crew, const struct ph_buffer *regions) {
    crew->regions = regions;
}

bool ph_mark_on(struct ph_crew *crew, size_t (*allowance)(void)) {
    crew->allowance = allowance;
    const bool finished = ph_crew_run(crew);
    crew->allowance = NULL;
    return finished;
}

void ph_mark_as_deputy(struct ph_crew *crew) {
    while (!ph_mark_on(crew, ph_deputy_allowance))
        ph_deputy_await_turn();
}

bool ph_mark_finish(struct ph_crew *crew) {
    ph_crew_run(crew);
    return !atomic_load_explicit(&crew->failed, memory_order_relaxed);
}
