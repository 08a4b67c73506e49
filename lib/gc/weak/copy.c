/*
 * Weak processing under `snapshot`, where a clone decides while the program runs.
 *
 * The program can follow a link or a weak field at any moment, unseen, so the clone keeps their
 * targets. Ephemerons are read through a call, which is a read barrier:
 *
 *   1. The program notes each ephemeron that it uses, in shared memory, and raises a flag.
 *   2. The clone lowers the flag, marks the keys of the noted ephemerons, and publishes which
 *      ephemerons it has KEPT. The program may use those freely.
 *   3. If the flag is still down, the clone CLOSES, in one atomic step. Otherwise it repeats (2).
 *   4. Once it has closed, an ephemeron that it has not kept is broken before it is used.
 *
 * The clone then deals with finalizers, and passes back the state of every row.
 */
#include "lib/gc/weak/tables.h"

#include "lib/base/locks.h"
#include "lib/mark/weak_fields.h"

/* A program that goes on using dying ephemerons must not hold up the cycle. All are then kept. */
enum { MAX_ATTEMPTS = 8 };

enum { HAS_NOTES = 1, IS_CLOSED = 2 };

/* The state of each table's rows follows `ephemerons`, which has an item for each group. */
struct shared {
    _Atomic uint64_t flags;
    struct {
        _Atomic uint64_t noted, kept;
    } ephemerons[];
};

_Atomic size_t ph_copy_epoch;

static struct ph_weak_table *const tables = ph_weak_tables;
static struct ph_weak_table *const ephemerons = &ph_weak_tables[PH_EPHEMERONS];
static struct shared *shared;
static size_t noted_groups; /* how many items `shared->ephemerons` has */

static struct ph_weak_group *shared_groups(void) {
    return (struct ph_weak_group *)&shared->ephemerons[noted_groups];
}

/* In the program. */

size_t ph_weak_copy_size(void) {
    size_t size = sizeof *shared + ephemerons->handed_groups * sizeof *shared->ephemerons;
    for (size_t name = 0; name < PH_WEAK_TABLES; name++)
        size += tables[name].handed_groups * sizeof(struct ph_weak_group);
    return size;
}

void ph_weak_copy_open(void *memory) {
    shared = memory;
    noted_groups = ephemerons->handed_groups;
    ph_copy_epoch |= 1;
}

void ph_weak_copy_close(void) {
    ph_copy_epoch += ph_copy_epoch % 2;
}

/* Breaks all the ephemerons that the clone has not kept, since others may share a key. */
static void break_unkept(void) {
    if (ph_copy_epoch % 2 == 0)
        return;
    for (size_t group = 0; group < noted_groups; group++) {
        PH_FOR_EACH_BIT (bit, ~shared->ephemerons[group].kept) {
            const struct ph_weak_place place =
                ph_weak_place(ephemerons, group * PH_WORD_BITS + bit);
            ph_ephemeron_break(place);
            ph_weak_remove(ephemerons, place);
        }
    }
    ph_weak_copy_close();
}

void ph_copy_note_use(const struct ph_ephemeron *ephemeron) {
    ph_assert_held(&ph_collector_lock);
    if (ph_copy_epoch % 2 == 0)
        return;
    const struct ph_weak_place place = ph_weak_find(ephemerons, ephemeron);
    const size_t group = place.index / PH_WORD_BITS;
    const uint64_t bit = ph_bit(place.index);
    if (!place.row || group >= noted_groups || shared->ephemerons[group].kept & bit)
        return;
    shared->ephemerons[group].noted |= bit;
    if (atomic_fetch_or(&shared->flags, HAS_NOTES) & IS_CLOSED &&
        !(shared->ephemerons[group].kept & bit))
        break_unkept();
}

void ph_weak_copy_commit(struct ph_weak_results *results) {
    const size_t charged_bytes = ephemerons->charged_bytes;
    break_unkept();
    results->released_bytes += ph_excess(charged_bytes, ephemerons->charged_bytes);
    const struct ph_weak_group *from = shared_groups();
    for (size_t name = 0; name < PH_WEAK_TABLES; name++) {
        for (size_t group = 0; group < tables[name].handed_groups; group++, from++) {
            uint64_t *bits = ph_weak_group(&tables[name], group)->bits;
            bits[PH_ROW_PENDING] = from->bits[PH_ROW_PENDING];
            bits[PH_ROW_ENDED] = from->bits[PH_ROW_ENDED];
        }
    }
    ph_weak_commit(results);
}

/* In the clone. */

static void keep_noted(const struct ph_weak_job *job, bool all) {
    PH_FOR_EACH_ROW_IN (walk, job, PH_EPHEMERONS, PH_ROW_PENDING)
        if (all ||
            shared->ephemerons[walk.place.index / PH_WORD_BITS].noted & ph_bit(walk.place.index))
            ph_mark_pointer(job->marker, walk.place.row->value);
    ph_dependents_mark(job);
}

static void publish_kept(const struct ph_weak_job *job) {
    for (size_t group = 0; group < noted_groups; group++) {
        uint64_t kept = UINT64_MAX;
        PH_FOR_EACH_BIT (bit, ph_weak_group(ephemerons, group)->bits[PH_ROW_PENDING])
            if (ph_job_is_unreached(
                    job, ph_weak_place(ephemerons, group * PH_WORD_BITS + bit).row->value))
                kept &= ~ph_bit(bit);
        shared->ephemerons[group].kept = kept;
    }
}

/* Steps 2 and 3. Returns false, without closing, if the cycle must be skipped. */
static bool decide(struct ph_mark_pause *pause, const struct ph_weak_job *job) {
    for (size_t attempt = 1;; attempt++) {
        const bool keeps_all = attempt == MAX_ATTEMPTS;
        shared->flags = 0;
        keep_noted(job, keeps_all);
        if (!ph_mark_pause_is_valid(pause, job->marker))
            return false;
        publish_kept(job);
        if (keeps_all || atomic_compare_exchange_strong(&shared->flags, &(uint64_t){0}, IS_CLOSED))
            return true;
    }
}

static bool has_pending_rows(const struct ph_weak_table *table) {
    return ph_weak_next_group(&(struct ph_weak_walk){.table = table, .state = PH_ROW_PENDING});
}

bool ph_weak_copy_process(struct ph_mark_pause *pause, struct ph_marker *marker,
                          struct ph_weak_results *results) {
    const struct ph_weak_job job = {.marker = marker, .deadline = PH_WITHIN_BUDGET};
    if (ph_is_survey(pause->traced_kinds))
        return ph_weak_end_survey(pause, &job);
    ph_weak_sift(marker, true);
    const size_t unreached = ph_unreached_bytes(marker->table);
    ph_weak_fields_keep_targets(marker);
    ph_links_keep_targets(&job, false);
    keep_noted(&job, false);
    results->spared_bytes = unreached - ph_unreached_bytes(marker->table);
    /* A link that proves to lie in garbage is dropped, so its target is kept only this once. */
    ph_links_keep_targets(&job, true);
    if (!decide(pause, &job))
        return false;
    ph_weak_break_dependents(&job);
    if (ph_finalizers_sift(&job))
        ph_finalizers_choose(&job, results);
    ph_weak_end_dead_rows(&job);
    results->has_spared = results->spared_bytes || has_pending_rows(&tables[PH_SHORT_LINKS]) ||
                          has_pending_rows(&tables[PH_LONG_LINKS]);
    struct ph_weak_group *to = shared_groups();
    for (size_t name = 0; name < PH_WEAK_TABLES; name++)
        for (size_t group = 0; group < tables[name].handed_groups; group++)
            *to++ = *ph_weak_group(&tables[name], group);
    return ph_mark_pause_is_valid(pause, marker);
}
