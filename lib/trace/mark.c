#include "lib/trace/mark.h"

#include "policies/padding.h"

enum {
    /* Blocks wait in a ring between their prefetch and their scan, for about one cache miss. */
    RING = 32,
    /* Larger blocks go through ph_sieve_run. A jmp_buf does not fit in this. */
    MOST_INLINE_SIZE = 128,
    /* The bytes scanned between two offers of work to others; a block counts as a cache line. */
    EFFORT_BETWEEN_OFFERS = 256 * 1024,
    /* While it reads a region, a worker turns to its stack when that is this deep. */
    MOST_BACKLOG = 2048,
    /* The places of aligned pointers in the result of ph_sieve_sixteen. */
    FIRST_WORD = 1 << PH_SIEVE_LAG,
    SECOND_WORD = FIRST_WORD << sizeof(void *),
};
_Static_assert(2 * PH_SIEVE_BATCH + RING <= PH_STACK_SLACK, "an offset can mark two blocks");

/* What the inner loops keep in registers. `shared` is a constant in each copy of them. */
struct view {
    const struct ph_chart_entry *entries;
    _Atomic uint64_t *unreached;
    bool shared;
};

PH_INLINE struct view view_of(const struct ph_crew *crew, bool shared) {
    return (struct view){crew->chart->entries.data, crew->chart->unreached.data, shared};
}

static bool has_helpers(const struct ph_crew *crew) {
    return atomic_load_explicit(&crew->has_helpers, memory_order_relaxed);
}

/* The functions that take the top of a stack return the new one. */

PH_INLINE ph_item *mark_in(struct view view, const struct ph_chart_entry *entry, size_t offset,
                           ph_item *top) {
    const size_t index = ph_chart_index(entry, offset);
    _Atomic uint64_t *word = &view.unreached[entry->word + index / PH_WORD_BITS];
    const uint64_t bit = ph_bit(index);
    const uint64_t bits = atomic_load_explicit(word, memory_order_relaxed);
    if (!(bits & bit))
        return top;
    /* Two workers may both go on from here. The block is then scanned twice, which does no harm. */
    if (view.shared)
        atomic_fetch_and_explicit(word, ~bit, memory_order_relaxed);
    else
        atomic_store_explicit(word, bits ^ bit, memory_order_relaxed);
    *top = ph_item_of(entry, index);
    return top + entry->scanned;
}

/* The lead of a run's first block lies in the slot before. */
static PH_COLD ph_item *mark_in_next_slot(const struct ph_crew *crew, size_t offset, ph_item *top) {
    const struct ph_chart_entry *next = ph_chart_entry(crew->chart, (offset >> PH_SLOT_SHIFT) + 1);
    return offset >= next->origin ? mark_in(view_of(crew, true), next, offset, top) : top;
}

PH_INLINE ph_item *mark(const struct ph_crew *crew, struct view view, size_t offset, ph_item *top) {
    if (PH_UNLIKELY(offset % PH_SLOT_SIZE >= PH_SLOT_SIZE - PH_LONGEST_LEAD))
        top = mark_in_next_slot(crew, offset, top);
    return mark_in(view, &view.entries[offset >> PH_SLOT_SHIFT], offset, top);
}

PH_INLINE void mark_each(struct ph_worker *worker, const size_t *offsets, size_t count,
                         bool shared) {
    const struct ph_crew *crew = worker->crew;
    const struct view view = view_of(crew, shared);
    ph_item *top = worker->top;
    for (size_t index = 0; index < count; index++)
        top = mark(crew, view, offsets[index], top);
    worker->top = top;
}

static void mark_offsets(void *context, const size_t *offsets, size_t count) {
    struct ph_worker *worker = context;
    if (has_helpers(worker->crew))
        mark_each(worker, offsets, count, true);
    else
        mark_each(worker, offsets, count, false);
    if (worker->top - worker->bottom >= PH_STACK_ITEMS)
        ph_crew_spill(worker);
}

static PH_NOINLINE ph_item *scan_long(struct ph_worker *worker, ph_item item, ph_item *top) {
    struct ph_crew *crew = worker->crew;
    const size_t size = item % (1 << PH_ITEM_SHIFT);
    worker->top = top;
    if (size)
        ph_sieve_run(&crew->sieve, (const char *)crew->sieve.base + (item >> PH_ITEM_SHIFT), size,
                     mark_offsets, worker);
    else
        ph_crew_put_off(crew, &item, 1);
    return worker->top;
}

/* `fifths` is what ph_sieve_sixteen said of the bytes at `at` in the block. */
static PH_NOINLINE ph_item *scan_unaligned(const struct ph_crew *crew, const char *block,
                                           size_t size, size_t at, unsigned fifths, ph_item *top) {
    PH_FOR_EACH_BIT (fifth, fifths) {
        const size_t place = at + fifth - PH_SIEVE_LAG;
        const size_t offset = place <= size - sizeof(void *)
                                  ? ph_sieve_offset(&crew->sieve, block + place)
                                  : SIZE_MAX;
        if (offset < crew->sieve.extent)
            top = mark(crew, view_of(crew, true), offset, top);
    }
    return top;
}

/* Branches, unlike a loop over bits, let the processor load a pointer before it knows of one. */
PH_INLINE ph_item *scan_short(const struct ph_crew *crew, const struct ph_sieve *sieve,
                              struct view view, const char *block, size_t size, ph_item *top) {
    size_t at = 0;
    do {
        const unsigned fifths = ph_sieve_sixteen(sieve, block + at);
        if (!fifths)
            continue;
        const size_t first = ph_sieve_offset(sieve, block + at);
        const size_t second = ph_sieve_offset(sieve, block + at + sizeof(void *));
        if (first < sieve->extent)
            top = mark(crew, view, first, top);
        if (second < sieve->extent)
            top = mark(crew, view, second, top);
        const unsigned unaligned = fifths & ~(unsigned)(FIRST_WORD | SECOND_WORD);
        if (PH_UNLIKELY(unaligned))
            top = scan_unaligned(crew, block, size, at, unaligned, top);
    } while ((at += sizeof(ph_sixteen_bytes)) < size);
    return top;
}

/* Scans until the stack is empty or it is time to offer work. */
PH_INLINE void scan_stack_as(struct ph_worker *worker, bool shared) {
    const struct ph_crew *crew = worker->crew;
    const struct ph_sieve sieve = crew->sieve;
    const struct view view = view_of(crew, shared);
    const char *const base = (const char *)sieve.base;
    ph_item *const bottom = worker->bottom;
    ph_item *top = worker->top;
    ph_item ring[RING];
    size_t head = 0, tail = 0, effort = 0;

    while (effort < EFFORT_BETWEEN_OFFERS && top < bottom + PH_STACK_ITEMS) {
        for (; top != bottom && tail - head < RING; tail++) {
            ring[tail % RING] = *--top;
            __builtin_prefetch(base + (*top >> PH_ITEM_SHIFT));
        }
        if (head == tail)
            break;
        const ph_item item = ring[head++ % RING];
        const size_t size = item % (1 << PH_ITEM_SHIFT);
        effort += PH_CACHE_LINE + size;
        top = PH_LIKELY(size - 1 < MOST_INLINE_SIZE)
                  ? scan_short(crew, &sieve, view, base + (item >> PH_ITEM_SHIFT), size, top)
                  : scan_long(worker, item, top);
    }
    while (tail != head)
        *top++ = ring[--tail % RING];
    worker->top = top;
    worker->effort += effort;
}

static void empty_stack(struct ph_worker *worker) {
    while (worker->top != worker->bottom) {
        if (has_helpers(worker->crew))
            scan_stack_as(worker, true);
        else
            scan_stack_as(worker, false);
        if (worker->top - worker->bottom >= PH_STACK_ITEMS)
            ph_crew_spill(worker);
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

static void work(struct ph_worker *worker) {
    struct ph_crew *crew = worker->crew;
    for (struct ph_region piece; empty_stack(worker), ph_crew_take(worker, &piece);) {
        if (!piece.to)
            continue;
        struct reading reading = {worker, 0};
        if (!ph_pages_read(crew->pages, piece, scan_region_bytes, &reading))
            atomic_store_explicit(&crew->failed, true, memory_order_relaxed);
        worker->effort += reading.bytes;
        if (piece.from - crew->sieve.base >= crew->sieve.extent)
            ph_add(&crew->root_bytes, reading.bytes);
        ph_crew_share(worker);
    }
}

bool ph_mark_start(struct ph_crew *crew, struct ph_chart *chart, struct ph_space *space,
                   unsigned traced_kinds, const struct ph_pages *pages) {
    memset(crew, 0, offsetof(struct ph_crew, pool));
    crew->chart = chart;
    crew->pages = pages;
    crew->work = work;
    ph_sieve_start(&crew->sieve, ph_base(space), ph_slot_bytes(ph_slot_count(space)));
    return ph_crew_start(crew) && ph_chart_draw(chart, space, traced_kinds);
}

void ph_mark_pointer(struct ph_crew *crew, const void *pointer) {
    const size_t offset = ph_sieve_offset(&crew->sieve, (const char *)&pointer);
    mark_offsets(&crew->first, &offset, offset < crew->sieve.extent);
}

void ph_mark_bytes(struct ph_crew *crew, const void *bytes, size_t size) {
    ph_sieve_run(&crew->sieve, bytes, size, mark_offsets, &crew->first);
}

void ph_mark_contents(struct ph_crew *crew, const void *block) {
    const struct ph_chart_entry *entry =
        ph_chart_entry(crew->chart, ph_slot_of(crew->chart->space, block));
    if (entry->scanned)
        ph_mark_bytes(crew, block, ph_chart_size(crew->chart, entry));
}

bool ph_mark_finish(struct ph_crew *crew, const struct ph_region *regions, size_t count) {
    crew->regions = regions;
    crew->regions_end = count ? regions + count : regions;
    ph_crew_run(crew);
    return !atomic_load_explicit(&crew->failed, memory_order_relaxed);
}
