#include "lib/mark/workers.h"

#include "lib/mark/exact.h"
#include "lib/os/core/clock.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/process/processors.h"
#include "lib/os/process/task.h"
#include "policies/gc/marking.h"

enum {
    MAX_HELPERS = 127,
    /* Spinning this long takes a few dozen microseconds, as sleeping and being woken does. */
    MAX_SPINS = 50000,
    /* A span with a single dirty page has too few blocks to overlap their cache misses. */
    SPANS_AT_ONCE = 8,
    /* Asking for the worker limit takes two system calls. */
    EFFORT_PER_LIMIT_CHECK = 128 * 1024,
};

_Static_assert(SPANS_AT_ONCE *PH_MAX_RUN_WORDS *PH_WORD_BITS / 2 <= PH_STACK_ITEMS,
               "the spans' grey blocks must fit on a stack, where neighbours are one item");

struct workspace {
    struct ph_pending_marks pending[PH_PENDING_WORDS];
    ph_mark_item stack[PH_STACK_ITEMS + PH_STACK_SLACK];
};

static struct helper {
    struct ph_metadata_mapping workspace;
    struct ph_marker *marker;
    struct ph_task task;
} helpers[MAX_HELPERS];

static struct ph_metadata_mapping first_workspace;

/* A struct ph_lock would do nothing here, since the helpers share the flag ph_skips_locking. */
static void lock(struct ph_marker *marker) {
    for (int spin = 0; spin < MAX_SPINS; spin++) {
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

static void unlock_and_wake(struct ph_marker *marker) {
    const bool anyone_waits = marker->helpers && ph_load(&marker->idle);
    if (anyone_waits)
        atomic_fetch_add(&marker->wake_word, 1);
    unlock(marker);
    if (anyone_waits)
        ph_futex_wake_all(&marker->wake_word);
}

static bool reserve_workspace(struct ph_metadata_mapping *workspace) {
    return ph_metadata_grow(workspace, sizeof(struct workspace));
}

static struct ph_worker worker_on(struct ph_marker *marker,
                                  const struct ph_metadata_mapping *workspace) {
    struct workspace *own = workspace->data;
    /* The last worker to use this workspace may have been killed. */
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
            !ph_task_reserve(&helpers[index].task, PH_TASK_THREAD))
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

/* Starts a helper. The caller is not idle, so the workers cannot run out of work meanwhile. */
static void add_helper(struct ph_marker *marker) {
    struct helper *helper = &helpers[marker->helpers];
    helper->marker = marker;
    atomic_store_explicit(&marker->has_helpers, true, memory_order_relaxed);
    lock(marker);
    if (reserve_workspace(&helper->workspace) &&
        ph_task_start(&helper->task, PH_TASK_THREAD, help, helper))
        marker->helpers++;
    else
        marker->max_helpers = marker->helpers;
    unlock(marker);
}

static bool has_ranges(const struct ph_marker *marker) {
    return marker->scan_ranges && marker->ranges_done < ph_vector_count(marker->scan_ranges);
}

static bool has_shared_work(const struct ph_marker *marker) {
    return marker->pool_count || marker->unread.from < marker->unread.to || has_ranges(marker) ||
           marker->table->queue;
}

static bool work_and_join(struct ph_marker *marker, uint64_t deadline) {
    marker->deadline = deadline;
    marker->work(&marker->first);
    for (size_t index = 0; index < marker->helpers; index++)
        ph_task_join(&helpers[index].task);
    atomic_store_explicit(&marker->has_helpers, false, memory_order_relaxed);
    atomic_store_explicit(&marker->idle, 0, memory_order_relaxed);
    atomic_store_explicit(&marker->done, false, memory_order_relaxed);
    marker->helpers = marker->first.limit_expiry = 0;
    if (marker->first.top != marker->first.bottom || has_shared_work(marker))
        return false;
    marker->scan_ranges = NULL;
    marker->ranges_done = marker->first.effort = 0;
    return true;
}

/* Helpers leave calls of the program to the first worker, which may be idle by then. */
bool ph_workers_make_pass(struct ph_marker *marker, uint64_t deadline) {
    while (work_and_join(marker, deadline))
        if (!ph_has_calls_due(marker))
            return true;
    return false;
}

static void end_pass_and_unlock(struct ph_marker *marker) {
    atomic_store_explicit(&marker->done, true, memory_order_relaxed);
    unlock_and_wake(marker);
}

/* Removes `count` items from a stack, starting at its item `first`. */
static void drop_items(struct ph_worker *worker, size_t first, size_t count) {
    ph_mark_item *const gap = worker->bottom + first;
    worker->top -= count;
    memmove(gap, gap + count, (size_t)(worker->top - gap) * sizeof *gap);
}

/*
 * Moves every second one of a worker's oldest items to the empty pool, and returns their number.
 * The oldest are nearest the roots, so a worker that gave them all away would soon be idle itself.
 */
static size_t fill_pool(struct ph_worker *worker) {
    const size_t count = ph_min((size_t)(worker->top - worker->bottom) / 2, PH_POOL_ITEMS);
    for (size_t index = 0; index < count; index++) {
        worker->marker->pool[index] = worker->bottom[2 * index];
        worker->bottom[index] = worker->bottom[2 * index + 1];
    }
    drop_items(worker, count, count);
    return worker->marker->pool_count = count;
}

/* Returns how many workers may work at this moment. */
static size_t worker_limit(uint64_t deadline) {
    if (deadline == PH_WITHIN_BUDGET)
        return ph_marker_process_worker_limit();
    return deadline == PH_NO_DEADLINE || ph_now() < deadline ? SIZE_MAX : 0;
}

void ph_worker_share_work(struct ph_worker *worker) {
    struct ph_marker *marker = worker->marker;
    if (worker->effort >= worker->limit_expiry) {
        worker->limit = worker_limit(marker->deadline);
        worker->limit_expiry = worker->effort + EFFORT_PER_LIMIT_CHECK;
    }
    const size_t limit = worker->limit;
    if (worker->rank >= limit) {
        lock(marker);
        end_pass_and_unlock(marker);
        return;
    }
    const bool may_add_helper = worker == &marker->first &&
                                ph_marking_needs_helpers(worker->effort) &&
                                marker->helpers < ph_min(marker->max_helpers, limit - 1);
    if (!may_add_helper && !ph_load(&marker->idle))
        return;
    lock(marker);
    const size_t count = has_shared_work(marker) ? 0 : fill_pool(worker);
    const bool adds_helper = may_add_helper && !ph_load(&marker->idle) && has_shared_work(marker);
    if (count)
        unlock_and_wake(marker);
    else
        unlock(marker);
    if (adds_helper)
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
    unlock_and_wake(marker);
}

void ph_worker_overflow(struct ph_worker *worker) {
    ph_workers_defer(worker->marker, worker->bottom, PH_STACK_ITEMS / 2);
    drop_items(worker, 0, PH_STACK_ITEMS / 2);
}

/* Pushes a span's grey blocks from the top down, so that they are popped in address order. */
static void take_grey(struct ph_worker *worker, const struct ph_mark_entry *entry) {
    const size_t max_blocks = ph_max((PH_MIN_MPROTECT_SIZE - 1) / entry->size, 1);
    for (size_t word = entry->words; word--;) {
        _Atomic uint64_t *grey =
            ph_mark_word(&worker->marker->table->grey, entry, word * PH_WORD_BITS);
        for (uint64_t bits = atomic_load(grey) ? atomic_exchange(grey, 0) : 0; bits;) {
            const size_t end = ph_log2(bits) + 1;
            const uint64_t gaps = ~bits & ph_bits_below(end);
            const size_t first = ph_max(gaps ? ph_log2(gaps) + 1 : 0, ph_excess(end, max_blocks));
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

static void open_range(struct ph_marker *marker, struct ph_scan_range range) {
    marker->unread = range;
    /* Small pieces let a pass meet its deadline, but need a cheap way to skip blank ones. */
    marker->piece_size = marker->deadline != PH_NO_DEADLINE && marker->pages->pagemap.has_scan_ioctl
                             ? PH_SLICE_SIZE
                             : ph_marking_piece_size(range.to - range.from);
}

/* Skips to the next written page, or a sparse range would cost a system call for each piece. */
static void skip_blank_pages(struct ph_marker *marker) {
    struct ph_scan_range *unread = &marker->unread;
    if (!marker->pages->pagemap.has_scan_ioctl || unread->access == PH_ACCESS_PLAIN ||
        unread->access > PH_ACCESS_GUARDED)
        return;
    const size_t page = ph_page_size();
    const struct ph_range range = {ph_round_down(unread->from, page),
                                   ph_round_up(unread->to, page)};
    const uintptr_t first = ph_pagemap_count_copied(&marker->pages->pagemap, range, page).first;
    const uintptr_t from = ph_clamp(ph_round_down(first, PH_SLICE_SIZE), unread->from, unread->to);
    if (from - marker->filter.base <= marker->filter.extent)
        ph_add(&marker->untouched_bytes, from - unread->from);
    unread->from = from;
}

static void open_large_block(struct ph_marker *marker, const struct ph_mark_entry *entry) {
    const uintptr_t block = (uintptr_t)ph_mark_entry_block(marker->table, entry, 0);
    const size_t size = ph_mark_entry_size(marker->table, entry);
    /* In a file, a page that is not resident may still have contents. */
    const bool is_plain = !ph_marking_skips_pages(size) || marker->table->space->maps_file;
    ph_set_track_mode(marker->table, ph_mark_entry_offset(entry, 0), size,
                      is_plain ? PH_TRACK_DENSE : PH_TRACK_SPARSE);
    open_range(marker, (struct ph_scan_range){block, block + size,
                                              is_plain ? PH_ACCESS_PLAIN : PH_ACCESS_PRIVATE});
}

/* Takes the next piece of the open range. Pieces overlap, since a pointer may straddle two. */
static struct ph_scan_range cut_piece(struct ph_marker *marker) {
    struct ph_scan_range piece = marker->unread;
    marker->unread.from = ph_round_down(piece.from + marker->piece_size, PH_SLICE_SIZE);
    piece.to = ph_min(piece.to, marker->unread.from + sizeof(void *) - 1);
    return piece;
}

/* Waits without the lock. If every worker is idle, ends the pass and returns false, unlocked. */
static bool wait_for_work(struct ph_marker *marker) {
    ph_add_locked(&marker->idle, 1);
    if (ph_load(&marker->idle) > marker->helpers) {
        end_pass_and_unlock(marker);
        return false;
    }
    const unsigned seen = atomic_load(&marker->wake_word);
    unlock(marker);
    for (int spin = 0; atomic_load(&marker->wake_word) == seen; spin++)
        if (spin > MAX_SPINS)
            ph_futex_wait(&marker->wake_word, seen);
    lock(marker);
    ph_add_locked(&marker->idle, (size_t)-1);
    return true;
}

/* Takes spans from the table's queue and returns their number. Opens a large block as a range. */
static size_t take_from_queue(struct ph_marker *marker, const struct ph_mark_entry **spans) {
    struct ph_mark_table *table = marker->table;
    size_t count = 0;
    while (count < SPANS_AT_ONCE && table->queue) {
        const struct ph_mark_entry *entry = ph_mark_table_dequeue(table);
        if (entry->size) {
            spans[count++] = entry;
        } else if (entry->has_pointers) {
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
    PH_ASSERT(worker->top == worker->bottom);
    lock(marker);
    while (!span_count && !piece->to && worker->top == worker->bottom) {
        if (ph_workers_are_done(marker)) {
            unlock(marker);
            return false;
        }
        if (marker->pool_count) {
            take_from_pool(worker);
        } else if (marker->unread.from < marker->unread.to && worker->read_nothing) {
            worker->read_nothing = false;
            skip_blank_pages(marker);
        } else if (marker->unread.from < marker->unread.to) {
            *piece = cut_piece(marker);
        } else if (has_ranges(marker)) {
            open_range(marker, marker->scan_ranges->items[marker->ranges_done++]);
        } else if (marker->table->queue) {
            span_count = take_from_queue(marker, spans);
        } else if (!wait_for_work(marker)) {
            return false;
        }
    }
    unlock(marker);
    while (span_count)
        take_grey(worker, spans[--span_count]);
    return true;
}
