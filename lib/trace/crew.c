#include "lib/trace/crew.h"

#include "lib/os/hosting.h"
#include "lib/os/memory.h"
#include "lib/os/processors.h"

enum {
    MOST_HELPERS = 127,
    /* Looks at `news` for a few dozen microseconds: about what it costs to sleep and be woken. */
    PATIENCE = 50000,
    /* A region is handed out in this many pieces, unless they would be small. */
    PIECES = 64,
    /* One with a single dirty page has too little to overlap its cache misses. */
    SPANS_AT_ONCE = 8,
};

_Static_assert(SPANS_AT_ONCE *PH_MOST_RUN_WORDS *PH_WORD_BITS / 2 <= PH_STACK_ITEMS,
               "their grey blocks must fit, and neighbours are one item");

/* Asking takes two system calls. */
#define EFFORT_PER_ALLOWANCE (128 * PH_KIB)
#define LEAST_PIECE_SIZE (256 * PH_KIB)
/* Scanning this takes several times as long as starting and joining a helper. */
#define EFFORT_BEFORE_HELP PH_MIB
/* In a large block from here up, finding the untouched pages costs less than reading them. */
#define LEAST_SIZE_TO_SKIP_PAGES PH_MIB

struct workspace {
    struct ph_pending pending[PH_PENDING_WORDS];
    ph_item stack[PH_STACK_ITEMS + PH_STACK_SLACK];
};

static struct helper {
    struct ph_area workspace;
    struct ph_crew *crew;
} helpers[MOST_HELPERS];

static struct ph_task tasks[MOST_HELPERS];
static struct ph_area first_workspace;

/* A struct ph_lock would do nothing here, since the helpers share the flag ph_holds_every_lock. */
static void lock(struct ph_crew *crew) {
    for (int spin = 0; spin < PATIENCE; spin++) {
        unsigned expected = PH_UNLOCKED;
        if (atomic_load_explicit(&crew->lock, memory_order_relaxed) == PH_UNLOCKED &&
            atomic_compare_exchange_weak(&crew->lock, &expected, PH_LOCKED))
            return;
    }
    while (atomic_exchange(&crew->lock, PH_CONTENDED) != PH_UNLOCKED)
        ph_wait_while(&crew->lock, PH_CONTENDED);
}

static void unlock(struct ph_crew *crew) {
    if (atomic_exchange(&crew->lock, PH_UNLOCKED) == PH_CONTENDED)
        ph_wake_all(&crew->lock);
}

static void unlock_with_news(struct ph_crew *crew) {
    const bool anyone_waits = crew->helpers && ph_load(&crew->idle);
    if (anyone_waits)
        atomic_fetch_add(&crew->news, 1);
    unlock(crew);
    if (anyone_waits)
        ph_wake_all(&crew->news);
}

static bool reserve_workspace(struct ph_area *area) {
    return ph_area_reserve(area, sizeof(struct workspace));
}

static struct ph_worker worker_on(struct ph_crew *crew, const struct ph_area *area) {
    struct workspace *own = area->data;
    /* The last worker here may have been killed. */
    memset(own->pending, 0, sizeof own->pending);
    return (struct ph_worker){
        .crew = crew, .bottom = own->stack, .top = own->stack, .pending = own->pending};
}

bool ph_crew_start(struct ph_crew *crew) {
    if (!reserve_workspace(&first_workspace))
        return false;
    crew->first = worker_on(crew, &first_workspace);
    crew->most_helpers = ph_min(ph_processor_count() - 1, MOST_HELPERS);
    return true;
}

void ph_crew_reserve(struct ph_crew *crew) {
    for (size_t index = 0; index < crew->most_helpers; index++)
        if (!reserve_workspace(&helpers[index].workspace) ||
            !ph_task_reserve(&tasks[index], PH_TASK_THREAD))
            crew->most_helpers = index;
}

static int help(void *argument) {
    const struct helper *helper = argument;
    struct ph_worker worker = worker_on(helper->crew, &helper->workspace);
    worker.rank = (size_t)(helper - helpers) + 1;
    helper->crew->work(&worker);
    if (worker.top != worker.bottom)
        ph_crew_put_off(worker.crew, worker.bottom, (size_t)(worker.top - worker.bottom));
    return 0;
}

/* The caller is at work, so the crew cannot finish meanwhile. */
static void add_helper(struct ph_crew *crew) {
    struct helper *helper = &helpers[crew->helpers];
    struct ph_task *task = &tasks[crew->helpers];
    helper->crew = crew;
    atomic_store_explicit(&crew->has_helpers, true, memory_order_relaxed);
    lock(crew);
    if (reserve_workspace(&helper->workspace) &&
        ph_task_start(task, PH_TASK_THREAD, help, helper)) {
        ph_place(task->id, PH_PLACE_ELSEWHERE);
        crew->helpers++;
    } else {
        crew->most_helpers = crew->helpers;
    }
    unlock(crew);
}

static bool has_regions(const struct ph_crew *crew) {
    return crew->regions && crew->regions_done < crew->regions->length;
}

static bool has_spare_work(const struct ph_crew *crew) {
    return crew->pool_count || crew->rest.from < crew->rest.to || has_regions(crew) ||
           crew->chart->queue;
}

bool ph_crew_run(struct ph_crew *crew) {
    crew->work(&crew->first);
    ph_host_to_end(tasks, crew->helpers);
    atomic_store_explicit(&crew->has_helpers, false, memory_order_relaxed);
    atomic_store_explicit(&crew->idle, 0, memory_order_relaxed);
    atomic_store_explicit(&crew->done, false, memory_order_relaxed);
    crew->helpers = crew->first.allowed_until = 0;
    if (crew->first.top != crew->first.bottom || has_spare_work(crew))
        return false;
    crew->regions = NULL;
    crew->regions_done = crew->first.effort = 0;
    return true;
}

static void end_run_and_unlock(struct ph_crew *crew) {
    atomic_store_explicit(&crew->done, true, memory_order_relaxed);
    unlock_with_news(crew);
}

static void drop_oldest(struct ph_worker *worker, size_t count) {
    worker->top -= count;
    memmove(worker->bottom, worker->bottom + count,
            (size_t)(worker->top - worker->bottom) * sizeof(ph_item));
}

void ph_crew_share(struct ph_worker *worker) {
    struct ph_crew *crew = worker->crew;
    if (worker->effort >= worker->allowed_until) {
        worker->allowed = crew->allowance ? crew->allowance() : SIZE_MAX;
        worker->allowed_until = worker->effort + EFFORT_PER_ALLOWANCE;
    }
    const size_t allowed = worker->allowed;
    if (worker->rank >= allowed) {
        lock(crew);
        end_run_and_unlock(crew);
        return;
    }
    const bool may_hire = worker == &crew->first && worker->effort >= EFFORT_BEFORE_HELP &&
                          crew->helpers < ph_min(crew->most_helpers, allowed - 1);
    if (!may_hire && !ph_load(&crew->idle))
        return;
    lock(crew);
    /* The oldest items are nearest the roots, and likely to lead to the most. */
    const size_t count = has_spare_work(crew)
                             ? 0
                             : ph_min((size_t)(worker->top - worker->bottom) / 2, PH_POOL_ITEMS);
    memcpy(crew->pool, worker->bottom, count * sizeof(ph_item));
    crew->pool_count += count;
    const bool hires = may_hire && !ph_load(&crew->idle) && has_spare_work(crew);
    if (count) {
        unlock_with_news(crew);
        drop_oldest(worker, count);
    } else {
        unlock(crew);
    }
    if (hires)
        add_helper(crew);
}

void ph_crew_put_off(struct ph_crew *crew, const ph_item *items, size_t count) {
    struct ph_chart *chart = crew->chart;
    lock(crew);
    for (const ph_item *item = items; item < items + count; item++) {
        const size_t offset = *item >> PH_ITEM_SHIFT;
        const struct ph_chart_entry *entry = ph_chart_entry(chart, offset >> PH_SLOT_SHIFT);
        const size_t index = ph_chart_index(entry, offset);
        const size_t size = ph_item_size(*item);
        if (size) {
            const size_t blocks = size == entry->size ? 1 : size / entry->size;
            atomic_fetch_or(ph_chart_word(&chart->grey, entry, index), ph_bits_below(blocks)
                                                                           << index % PH_WORD_BITS);
        }
        ph_chart_enqueue(chart, ph_chart_first(entry));
    }
    unlock_with_news(crew);
}

void ph_crew_spill(struct ph_worker *worker) {
    ph_crew_put_off(worker->crew, worker->bottom, PH_STACK_ITEMS / 2);
    drop_oldest(worker, PH_STACK_ITEMS / 2);
}

/* From the top down, so that the blocks come off the stack in address order. */
static void take_grey(struct ph_worker *worker, const struct ph_chart_entry *entry) {
    const size_t most = ph_max((PH_LEAST_PROTECTED_SIZE - 1) / entry->size, 1);
    for (size_t word = entry->words; word--;) {
        _Atomic uint64_t *grey =
            ph_chart_word(&worker->crew->chart->grey, entry, word * PH_WORD_BITS);
        for (uint64_t bits = atomic_load(grey) ? atomic_exchange(grey, 0) : 0; bits;) {
            const size_t end = ph_log2(bits) + 1;
            const uint64_t gaps = ~bits & ph_bits_below(end);
            const size_t first = ph_max(gaps ? ph_log2(gaps) + 1 : 0, ph_excess(end, most));
            *worker->top++ =
                ph_item_of(entry, word * PH_WORD_BITS + first) + (end - first - 1) * entry->size;
            bits &= ph_bits_below(first);
        }
    }
}

static void take_from_pool(struct ph_worker *worker) {
    struct ph_crew *crew = worker->crew;
    const size_t count = ph_max(crew->pool_count / (ph_load(&crew->idle) + 1), 1);
    crew->pool_count -= count;
    memcpy(worker->top, crew->pool + crew->pool_count, count * sizeof(ph_item));
    worker->top += count;
}

static void open_region(struct ph_crew *crew, struct ph_region region) {
    crew->rest = region;
    crew->piece_size = ph_max(LEAST_PIECE_SIZE, (region.to - region.from) / PIECES);
    if (crew->allowance && crew->pages->pagemap.scans)
        crew->piece_size = PH_SLOT_SIZE;
}

static void open_next_region(struct ph_crew *crew) {
    const struct ph_region *regions = crew->regions->area.data;
    open_region(crew, regions[crew->regions_done / sizeof *regions]);
    crew->regions_done += sizeof *regions;
}

/* Or a sparse region would cost a system call for each small piece. */
static void skip_blank_pages(struct ph_crew *crew) {
    struct ph_region *rest = &crew->rest;
    if (!crew->pages->pagemap.scans || rest->access == PH_ACCESS_PLAIN ||
        rest->access > PH_ACCESS_GUARDED)
        return;
    const size_t page = ph_page_size();
    const struct ph_range range = {ph_round_down(rest->from, page), ph_round_up(rest->to, page)};
    const uintptr_t first = ph_pagemap_tally(&crew->pages->pagemap, range, page).first;
    const uintptr_t from = ph_clamp(ph_round_down(first, PH_SLOT_SIZE), rest->from, rest->to);
    if (from - crew->sieve.base <= crew->sieve.extent)
        ph_add(&crew->untouched_bytes, from - rest->from);
    rest->from = from;
}

static void open_large_block(struct ph_crew *crew, const struct ph_chart_entry *entry) {
    const uintptr_t block = (uintptr_t)ph_chart_block(crew->chart, entry, 0);
    const size_t size = ph_chart_size(crew->chart, entry);
    /* In a file, a page that is not resident may still have contents. */
    const bool is_plain = size < LEAST_SIZE_TO_SKIP_PAGES || crew->chart->space->image;
    ph_chart_note(crew->chart, ph_chart_offset(entry, 0), size,
                  is_plain ? PH_SLOT_DENSE : PH_SLOT_SPARSE);
    open_region(crew, (struct ph_region){block, block + size,
                                         is_plain ? PH_ACCESS_PLAIN : PH_ACCESS_PRIVATE});
}

/* A piece takes in the few bytes of the next that a pointer may straddle. */
static struct ph_region cut_piece(struct ph_crew *crew) {
    struct ph_region piece = crew->rest;
    crew->rest.from = ph_round_down(piece.from + crew->piece_size, PH_SLOT_SIZE);
    piece.to = ph_min(piece.to, crew->rest.from + sizeof(void *) - 1);
    return piece;
}

/* False, and without the lock, if every worker is idle. */
static bool wait_for_news(const struct ph_worker *worker) {
    struct ph_crew *crew = worker->crew;
    ph_add_locked(&crew->idle, 1);
    if (ph_load(&crew->idle) > crew->helpers) {
        end_run_and_unlock(crew);
        return false;
    }
    const unsigned seen = atomic_load(&crew->news);
    unlock(crew);
    for (int spin = 0; atomic_load(&crew->news) == seen; spin++) {
        if (spin <= PATIENCE)
            continue;
        if (worker->rank)
            ph_rest_while(&tasks[worker->rank - 1], &crew->news, seen);
        else
            ph_host_while(tasks, crew->helpers, &crew->news, seen);
    }
    lock(crew);
    ph_add_locked(&crew->idle, (size_t)-1);
    return true;
}

/* Returns how many spans there are. A large block at the head of the queue is opened instead. */
static size_t take_from_queue(struct ph_crew *crew, const struct ph_chart_entry **spans) {
    struct ph_chart *chart = crew->chart;
    size_t count = 0;
    while (count < SPANS_AT_ONCE && chart->queue) {
        const struct ph_chart_entry *entry = ph_chart_dequeue(chart);
        if (entry->size) {
            spans[count++] = entry;
        } else if (entry->scanned) {
            open_large_block(crew, entry);
            break;
        }
    }
    return count;
}

bool ph_crew_take(struct ph_worker *worker, struct ph_region *piece) {
    struct ph_crew *crew = worker->crew;
    const struct ph_chart_entry *spans[SPANS_AT_ONCE];
    size_t span_count = 0;
    *piece = (struct ph_region){0};
    if (ph_crew_is_done(crew))
        return false;
    lock(crew);
    while (!span_count && !piece->to && worker->top == worker->bottom) {
        if (ph_crew_is_done(crew)) {
            unlock(crew);
            return false;
        }
        if (crew->pool_count) {
            take_from_pool(worker);
        } else if (crew->rest.from < crew->rest.to && worker->read_nothing) {
            worker->read_nothing = false;
            skip_blank_pages(crew);
        } else if (crew->rest.from < crew->rest.to) {
            *piece = cut_piece(crew);
        } else if (has_regions(crew)) {
            open_next_region(crew);
        } else if (crew->chart->queue) {
            span_count = take_from_queue(crew, spans);
        } else if (!wait_for_news(worker)) {
            return false;
        }
    }
    unlock(crew);
    while (span_count)
        take_grey(worker, spans[--span_count]);
    return true;
}
