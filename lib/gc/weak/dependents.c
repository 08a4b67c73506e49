/*
 * Marks through dependent rows (tables.h), in time that is linear in the rows and the blocks.
 *
 * A few ROUNDS usually do it: try each pending row, then mark what that has led to, with all the
 * workers. A chain of ephemerons would take a round for each link. So once the rounds have tried
 * each row a few times, the rows that are left go into a hash table under the blocks that they wait
 * for, and the marker reports each block that it marks.
 */
#include "lib/gc/weak/tables.h"

#include "lib/os/process/marker_process.h"

enum {
    /* Trying a row this often costs about as much as watching for its block. */
    TRIES_PER_ROW = 4,
    /* Trying one row, as the bytes that could be scanned in the same time. */
    EFFORT_PER_ROW = 256,
};

static ph_dependent *const functions[PH_WEAK_TABLES] = {
    [PH_EPHEMERONS] = ph_ephemeron_keep_value,
    [PH_STACKS] = ph_stack_scan,
};

/* Returns the block that a row waits for, or settles the row and returns NULL. */
static const void *try_row(const struct ph_weak_job *job, enum ph_weak_table_name name,
                           struct ph_weak_place place) {
    const void *awaited = functions[name](job, place.row);
    if (!awaited)
        ph_weak_set(place, PH_ROW_PENDING, false);
    return awaited;
}

/* Watching. */

/* A row that waits. The numbers of waiters count from 1, and each waiter also has a bucket. */
struct waiter {
    size_t bit; /* of the awaited block, in the mark table */
    uint32_t bucket, next;
    uint32_t index;
    enum ph_weak_table_name name;
};

static struct {
    PH_VECTOR(struct waiter) waiters;
    const struct ph_weak_job *job;
    uint32_t ready; /* a list of the waiters that are to be tried */
} watch;

void ph_dependents_reserve(size_t count) {
    ph_vector_reserve(&watch.waiters, count);
}

void ph_dependents_release(void) {
    if (ph_vector_count(&watch.waiters))
        ph_vector_free(&watch.waiters);
}

static uint32_t *bucket_of(size_t bit) {
    const uint64_t hash = bit * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    return &watch.waiters.items[hash * ph_vector_count(&watch.waiters) >> 32].bucket;
}

/* Moves the first waiter of one list to the front of another. */
static void move_waiter(uint32_t *from, uint32_t *to) {
    const uint32_t number = *from;
    struct waiter *waiter = &watch.waiters.items[number - 1];
    *from = waiter->next;
    waiter->next = *to;
    *to = number;
}

static void wake_waiters(size_t bit) {
    for (uint32_t *link = bucket_of(bit); *link;) {
        struct waiter *waiter = &watch.waiters.items[*link - 1];
        if (waiter->bit == bit)
            move_waiter(link, &watch.ready);
        else
            link = &waiter->next;
    }
}

static size_t bit_of(const struct ph_mark_table *table, const void *address) {
    const size_t offset = (uintptr_t)address - ph_base(table->space);
    const struct ph_mark_entry *entry = ph_mark_entry(table, offset >> PH_SLICE_SHIFT);
    return (size_t)entry->word * PH_WORD_BITS + ph_mark_entry_index(entry, offset);
}

static bool try_ready_waiter(struct ph_marker *marker) {
    if (!watch.ready)
        return false;
    struct waiter *waiter = &watch.waiters.items[watch.ready - 1];
    uint32_t taken = 0;
    move_waiter(&watch.ready, &taken);
    marker->first.effort += EFFORT_PER_ROW;
    const void *awaited = try_row(watch.job, waiter->name,
                                  ph_weak_place(&ph_weak_tables[waiter->name], waiter->index));
    if (awaited) {
        waiter->bit = bit_of(marker->table, awaited);
        move_waiter(&taken, bucket_of(waiter->bit));
    }
    return true;
}

/* Makes every pending row ready, to be tried within the pass, which minds the deadline. */
static void list_waiters(const struct ph_weak_job *job) {
    uint32_t count = 0;
    for (enum ph_weak_table_name name = PH_FIRST_DEPENDENT; name < PH_WEAK_TABLES; name++) {
        PH_FOR_EACH_ROW_IN (walk, job, name, PH_ROW_PENDING) {
            watch.waiters.items[count] =
                (struct waiter){.next = count, .index = (uint32_t)walk.place.index, .name = name};
            count++;
        }
    }
    ph_vector_set_count(&watch.waiters, count);
    watch.ready = count;
}

static bool mark_watching(const struct ph_weak_job *job) {
    static const struct ph_mark_watcher watcher = {wake_waiters, try_ready_waiter};
    watch.job = job;
    list_waiters(job);
    while (!ph_mark_watched_pass(job->marker, &watcher, job->deadline) || watch.ready) {
        if (job->deadline != PH_WITHIN_BUDGET)
            return false;
        ph_marker_process_yield();
    }
    return true;
}

/* Rounds. */

static bool drain(const struct ph_weak_job *job) {
    if (job->deadline != PH_WITHIN_BUDGET)
        return ph_workers_make_pass(job->marker, job->deadline);
    ph_mark_in_marker_process(job->marker);
    return true;
}

struct round {
    size_t settled, left;
};

static struct round try_all_rows(const struct ph_weak_job *job) {
    struct round round = {0};
    for (enum ph_weak_table_name name = PH_FIRST_DEPENDENT; name < PH_WEAK_TABLES; name++) {
        PH_FOR_EACH_ROW_IN (walk, job, name, PH_ROW_PENDING)
            ++*(try_row(job, name, walk.place) ? &round.left : &round.settled);
    }
    return round;
}

bool ph_dependents_mark(const struct ph_weak_job *job) {
    if (!drain(job))
        return false;
    struct round round = try_all_rows(job);
    const size_t max_tries = TRIES_PER_ROW * (round.settled + round.left);
    const size_t room = watch.waiters.bytes.mapping.size / sizeof(struct waiter);
    for (size_t tries = 0; round.settled; round = try_all_rows(job)) {
        if (!drain(job))
            return false;
        tries += round.settled + round.left;
        if (tries >= max_tries && round.left && round.left <= ph_min(room, UINT32_MAX))
            return mark_watching(job);
    }
    return true;
}
