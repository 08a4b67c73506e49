#include "lib/mark/workers.h"

#include "lib/heap/space/backing.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/hosting.h"
#include "lib/os/process/processors.h"

enum {
    MAX_HELPERS = 127,
    /* Looks at `news` for a few dozen microseconds: about what it costs to sleep and be woken. */
    PATIENCE = 50000,
    /* A region is handed out in this many pieces, unless they would be small. */
    PIECES = 64,
    /* One with a single dirty page has too little to overlap its cache misses. */
    SPANS_AT_ONCE = 8,
};

_Static_assert(SPANS_AT_ONCE *PH_MAX_RUN_WORDS *PH_WORD_BITS / 2 <= PH_STACK_ITEMS,
               "their grey blocks must fit, and neighbours are one item");

/* Asking takes two system calls. */
#define EFFORT_PER_LIMIT_CHECK (128 * PH_KIB)
#define MIN_PIECE_SIZE (256 * PH_KIB)
/* Scanning this takes several times as long as starting and joining a helper. */
#define EFFORT_BEFORE_HELP PH_MIB
/* In a large block from here up, finding the untouched pages costs less than reading them. */
#define MIN_SIZE_TO_SKIP_PAGES PH_MIB

struct workspace {
    struct ph_pending_marks pending[PH_PENDING_WORDS];
    ph_mark_item stack[PH_STACK_ITEMS + PH_STACK_SLACK];
};

static struct helper {
    struct ph_metadata_mapping workspace;
    struct ph_marker *marker;
} helpers[MAX_HELPERS];

static struct ph_task tasks[MAX_HELPERS];
static struct ph_metadata_mapping first_workspace;

/* A struct ph_lock would do nothing here, since the helpers share the flag ph_holds_every_lock. */
static void lock(struct ph_marker *marker) {
    for (int spin = 0; spin < PATIENCE; spin++) {
        unsigned expected = PH_UNLOCKED;
        if (atomic_load_explicit(&marker->lock, memory_order_relaxed) == PH_UNLOCKED &&
            atomic_compare_exchange_weak(&marker->lock, &expected, PH_LOCKED))
            return;
    }
    while (atomic_exchange(&marker->lock, PH_CONTENDED) != PH_UNLOCKED)
        ph_futex_wait(&marker->lock, PH_CONTENDED);
}

static void unlock(struct ph_marker *marker) {
    if (atomic_exchange(&marker->lock, PH_UNLOCKED) == PH_CONTENDED)
        ph_futex_wake_all(&marker->lock);
}

static void unlock_with_news(struct ph_marker *marker) {
    const bool anyone_waits = marker->helpers && ph_load(&marker->idle);
    if (anyone_waits)
        atomic_fetch_add(&marker->news, 1);
    unlock(marker);
    if (anyone_waits)
        ph_futex_wake_all(&marker->news);
}

static bool reserve_workspace(struct ph_metadata_mapping *area) {
    return ph_metadata_reserve(area, sizeof(struct workspace));
}

static struct ph_worker worker_on(struct ph_marker *marker,
                                  const struct ph_metadata_mapping *area) {
    struct workspace *own = area->data;
    /* The last worker here may have been killed. */
    memset(own->pending, 0, sizeof own->pending);
    return (struct ph_worker){
        .marker = marker, .bottom = own->stack, .top = own->stack, .pending = own->pending};
}

bool ph_workers_start(struct ph_marker *marker) {
    if (!reserve_workspace(&first_workspace))
        return false;
    marker->first = worker_on(marker, &first_workspace);
    marker->max_helpers = ph_min(ph_processor_count() - 1, MAX_HELPERS);
    return true;
}

void ph_workers_reserve(struct ph_marker *marker) {
    for (size_t index = 0; index < marker->max_helpers; index++)
        if (!reserve_workspace(&helpers[index].workspace) ||
            !ph_task_reserve(&tasks[index], PH_TASK_THREAD))
            marker->max_helpers = index;
}

static int help(void *argument) {
    const struct helper *helper = argument;
    struct ph_worker worker = worker_on(helper->marker, &helper->workspace);
    worker.rank = (size_t)(helper - helpers) + 1;
    helper->marker->work(&worker);
    if (worker.top != worker.bottom)
        ph_workers_defer(worker.marker, worker.bottom, (size_t)(worker.top - worker.bottom));
    return 0;
}

/* The caller is at work, so the crew cannot finish meanwhile. */
static void add_helper(struct ph_marker *marker) {
    struct helper *helper = &helpers[marker->helpers];
    struct ph_task *task = &tasks[marker->helpers];
    helper->marker = marker;
    atomic_store_explicit(&marker->has_helpers, true, memory_order_relaxed);
    lock(marker);
    if (reserve_workspace(&helper->workspace) &&
        ph_task_start(task, PH_TASK_THREAD, help, helper)) {
        ph_set_affinity(task->id, PH_AFFINITY_ELSEWHERE);
        marker->helpers++;
    } else {
        marker->max_helpers = marker->helpers;
    }
    unlock(marker);
}

static bool has_regions(const struct ph_marker *marker) {
    return marker->scan_ranges && marker->ranges_done < ph_vector_count(marker->scan_ranges);
}

static bool has_spare_work(const struct ph_marker *marker) {
    return marker->pool_count || marker->rest.from < marker->rest.to || has_regions(marker) ||
           marker->table->queue;
}

bool ph_workers_run(struct ph_marker *marker) {
    marker->work(&marker->first);
    ph_host_to_end(tasks, marker->helpers);
    atomic_store_explicit(&marker->has_helpers, false, memory_order_relaxed);
    atomic_store_explicit(&marker->idle, 0, memory_order_relaxed);
    atomic_store_explicit(&marker->done, false, memory_order_relaxed);
    marker->helpers = marker->first.allowed_until = 0;
    if (marker->first.top != marker->first.bottom || has_spare_work(marker))
        return false;
    marker->scan_ranges = NULL;
    marker->ranges_done = marker->first.effort = 0;
    return true;
}

static void end_run_and_unlock(struct ph_marker *marker) {
    atomic_store_explicit(&marker->done, true, memory_order_relaxed);
    unlock_with_news(marker);
}

static void drop_oldest(struct ph_worker *worker, size_t count) {
    worker->top -= count;
    memmove(worker->bottom, worker->bottom + count,
            (size_t)(worker->top - worker->bottom) * sizeof(ph_mark_item));
}

void ph_worker_share_work(struct ph_worker *worker) {
    struct ph_marker *marker = worker->marker;
    if (worker->effort >= worker->allowed_until) {
        worker->allowed = marker->worker_limit ? marker->worker_limit(marker) : SIZE_MAX;
        worker->allowed_until = worker->effort + EFFORT_PER_LIMIT_CHECK;
    }
    const size_t allowed = worker->allowed;
    if (worker->rank >= allowed) {
        lock(marker);
        end_run_and_unlock(marker);
        return;
    }
    const bool may_hire = worker == &marker->first && worker->effort >= EFFORT_BEFORE_HELP &&
                          marker->helpers < ph_min(marker->max_helpers, allowed - 1);
    if (!may_hire && !ph_load(&marker->idle))
        return;
    lock(marker);
    /* The oldest items are nearest the roots, and likely to lead to the most. */
    const size_t count = has_spare_work(marker)
                             ? 0
                             : ph_min((size_t)(worker->top - worker->bottom) / 2, PH_POOL_ITEMS);
    memcpy(marker->pool, worker->bottom, count * sizeof(ph_mark_item));
    marker->pool_count += count;
    const bool hires = may_hire && !ph_load(&marker->idle) && has_spare_work(marker);
    if (count) {
        unlock_with_news(marker);
        drop_oldest(worker, count);
    } else {
        unlock(marker);
    }
    if (hires)
        add_helper(marker);
}

void ph_workers_defer(struct ph_marker *marker, const ph_mark_item *items, size_t count) {
    struct ph_mark_table *table = marker->table;
    lock(marker);
    for (const ph_mark_item *item = items; item < items + count; item++) {
        const size_t offset = *item >> PH_ITEM_SHIFT;
        const struct ph_mark_entry *entry = ph_mark_entry(table, offset >> PH_SLICE_SHIFT);
        const size_t index = ph_mark_entry_index(entry, offset);
        const size_t size = ph_mark_item_size(*item);
        if (size) {
            const size_t blocks = size == entry->size ? 1 : size / entry->size;
            atomic_fetch_or(ph_mark_word(&table->grey, entry, index), ph_bits_below(blocks)
                                                                          << index % PH_WORD_BITS);
        }
        ph_mark_table_enqueue(table, ph_mark_entry_first(entry));
    }
    unlock_with_news(marker);
}

void ph_worker_overflow(struct ph_worker *worker) {
    ph_workers_defer(worker->marker, worker->bottom, PH_STACK_ITEMS / 2);
    drop_oldest(worker, PH_STACK_ITEMS / 2);
}

/* From the top down, so that the blocks come off the stack in address order. */
static void take_grey(struct ph_worker *worker, const struct ph_mark_entry *entry) {
    const size_t most = ph_max((PH_MIN_PROTECTED_SIZE - 1) / entry->size, 1);
    for (size_t word = entry->words; word--;) {
        _Atomic uint64_t *grey =
            ph_mark_word(&worker->marker->table->grey, entry, word * PH_WORD_BITS);
        for (uint64_t bits = atomic_load(grey) ? atomic_exchange(grey, 0) : 0; bits;) {
            const size_t end = ph_log2(bits) + 1;
            const uint64_t gaps = ~bits & ph_bits_below(end);
            const size_t first = ph_max(gaps ? ph_log2(gaps) + 1 : 0, ph_excess(end, most));
            *worker->top++ = ph_mark_item_of(entry, word * PH_WORD_BITS + first) +
                             (end - first - 1) * entry->size;
            bits &= ph_bits_below(first);
        }
    }
}

static void take_from_pool(struct ph_worker *worker) {
    struct ph_marker *marker = worker->marker;
    const size_t count = ph_max(marker->pool_count / (ph_load(&marker->idle) + 1), 1);
    marker->pool_count -= count;
    memcpy(worker->top, marker->pool + marker->pool_count, count * sizeof(ph_mark_item));
    worker->top += count;
}

static void open_region(struct ph_marker *marker, struct ph_scan_range region) {
    marker->rest = region;
    marker->piece_size = ph_max(MIN_PIECE_SIZE, (region.to - region.from) / PIECES);
    if (marker->worker_limit && marker->pages->pagemap.scans)
        marker->piece_size = PH_SLICE_SIZE;
}

/* Or a sparse region would cost a system call for each small piece. */
static void skip_blank_pages(struct ph_marker *marker) {
    struct ph_scan_range *rest = &marker->rest;
    if (!marker->pages->pagemap.scans || rest->access == PH_ACCESS_PLAIN ||
        rest->access > PH_ACCESS_GUARDED)
        return;
    const size_t page = ph_page_size();
    const struct ph_range range = {ph_round_down(rest->from, page), ph_round_up(rest->to, page)};
    const uintptr_t first = ph_pagemap_count_copied(&marker->pages->pagemap, range, page).first;
    const uintptr_t from = ph_clamp(ph_round_down(first, PH_SLICE_SIZE), rest->from, rest->to);
    if (from - marker->filter.base <= marker->filter.extent)
        ph_add(&marker->untouched_bytes, from - rest->from);
    rest->from = from;
}

static void open_large_block(struct ph_marker *marker, const struct ph_mark_entry *entry) {
    const uintptr_t block = (uintptr_t)ph_mark_entry_block(marker->table, entry, 0);
    const size_t size = ph_mark_entry_size(marker->table, entry);
    /* In a file, a page that is not resident may still have contents. */
    const bool is_plain = size < MIN_SIZE_TO_SKIP_PAGES || marker->table->space->backing->maps_file;
    ph_set_scan_state(marker->table, ph_mark_entry_offset(entry, 0), size,
                      is_plain ? PH_SCANNED_DENSE : PH_SCANNED_SPARSE);
    open_region(marker, (struct ph_scan_range){block, block + size,
                                               is_plain ? PH_ACCESS_PLAIN : PH_ACCESS_PRIVATE});
}

/* A piece takes in the few bytes of the next that a pointer may straddle. */
static struct ph_scan_range cut_piece(struct ph_marker *marker) {
    struct ph_scan_range piece = marker->rest;
    marker->rest.from = ph_round_down(piece.from + marker->piece_size, PH_SLICE_SIZE);
    piece.to = ph_min(piece.to, marker->rest.from + sizeof(void *) - 1);
    return piece;
}

/* False, and without the lock, if every worker is idle. */
static bool wait_for_news(const struct ph_worker *worker) {
    struct ph_marker *marker = worker->marker;
    ph_add_locked(&marker->idle, 1);
    if (ph_load(&marker->idle) > marker->helpers) {
        end_run_and_unlock(marker);
        return false;
    }
    const unsigned seen = atomic_load(&marker->news);
    unlock(marker);
    for (int spin = 0; atomic_load(&marker->news) == seen; spin++) {
        if (spin <= PATIENCE)
            continue;
        if (worker->rank)
            ph_rest_while(&tasks[worker->rank - 1], &marker->news, seen);
        else
            ph_host_while(tasks, marker->helpers, &marker->news, seen);
    }
    lock(marker);
    ph_add_locked(&marker->idle, (size_t)-1);
    return true;
}

/* Returns how many spans there are. A large block at the head of the queue is opened instead. */
static size_t take_from_queue(struct ph_marker *marker, const struct ph_mark_entry **spans) {
    struct ph_mark_table *table = marker->table;
    size_t count = 0;
    while (count < SPANS_AT_ONCE && table->queue) {
        const struct ph_mark_entry *entry = ph_mark_table_dequeue(table);
        if (entry->size) {
            spans[count++] = entry;
        } else if (entry->scanned) {
            open_large_block(marker, entry);
            break;
        }
    }
    return count;
}

bool ph_worker_take_work(struct ph_worker *worker, struct ph_scan_range *piece) {
    struct ph_marker *marker = worker->marker;
    const struct ph_mark_entry *spans[SPANS_AT_ONCE];
    size_t span_count = 0;
    *piece = (struct ph_scan_range){0};
    if (ph_workers_are_done(marker))
        return false;
    lock(marker);
    while (!span_count && !piece->to && worker->top == worker->bottom) {
        if (ph_workers_are_done(marker)) {
            unlock(marker);
            return false;
        }
        if (marker->pool_count) {
            take_from_pool(worker);
        } else if (marker->rest.from < marker->rest.to && worker->read_nothing) {
            worker->read_nothing = false;
            skip_blank_pages(marker);
        } else if (marker->rest.from < marker->rest.to) {
            *piece = cut_piece(marker);
        } else if (has_regions(marker)) {
            open_region(marker, marker->scan_ranges->items[marker->ranges_done++]);
        } else if (marker->table->queue) {
            span_count = take_from_queue(marker, spans);
        } else if (!wait_for_news(worker)) {
            return false;
        }
    }
    unlock(marker);
    while (span_count)
        take_grey(worker, spans[--span_count]);
    return true;
}
