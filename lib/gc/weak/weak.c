#include "lib/gc/weak/tables.h"

#include "lib/base/options.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/type.h"
#include "lib/mark/weak_fields.h"
#include "lib/os/core/clock.h"
#include "policies/gc/weak.h"

struct ph_weak_table ph_weak_tables[PH_WEAK_TABLES];

static struct ph_weak_table *const tables = ph_weak_tables;

/*
 * A pause may leave the choice of finalizers to the marker process. The rounds must go on after
 * that, since a program that has hidden a pointer to a finalizable block may still use the block.
 */
static struct {
    enum { NOT_DEFERRED, DEFERRED, CHOSEN, OVER } stage;
    struct ph_weak_results *results;
} deferral;

static void forget(const void *block) {
    ph_finalizers_forget((void *)block);
    ph_stacks_set((void *)block, (struct ph_range){0});
}

void ph_weak_update_hook(void) {
    ph_block_hook *hook = tables[PH_FINALIZERS].count || tables[PH_STACKS].count ? forget : NULL;
    if (atomic_load_explicit(&ph_hooks.forget, memory_order_relaxed) != hook)
        atomic_store_explicit(&ph_hooks.forget, hook, memory_order_relaxed);
}

/* Marking. */

void ph_weak_begin(bool is_minor) {
    deferral.stage = NOT_DEFERRED;
    if (!is_minor)
        ph_stacks_forget_released();
    for (size_t name = 0; name < PH_WEAK_TABLES; name++)
        ph_weak_table_begin(&tables[name], is_minor);
}

void ph_weak_hand_over(void) {
    if (deferral.stage == CHOSEN) {
        ph_finalizers_make_ended_due(deferral.results);
        ph_stacks_disown_ended();
    }
    if (deferral.stage != NOT_DEFERRED)
        deferral.stage = OVER;
    size_t pending = 0;
    for (size_t name = 0; name < PH_WEAK_TABLES; name++)
        pending += ph_weak_table_hand_over(&tables[name], false);
    /* Withholding may yet make any stack pending. */
    ph_dependents_reserve(ph_min(pending, tables[PH_EPHEMERONS].count) + tables[PH_STACKS].count);
}

bool ph_weak_enter_pause(struct ph_mark_pause *pause) {
    ph_weak_hand_over();
    if (!ph_stacks_find_running())
        pause->skip = PH_SKIP_FOR_MEMORY;
    return !pause->skip.reason;
}

bool ph_weak_mark(struct ph_marker *marker, uint64_t deadline) {
    const struct ph_weak_job job = {.marker = marker, .deadline = deadline};
    ph_weak_sift_movable(&job);
    ph_finalizers_mark_rows(&job, PH_ROW_FRESH);
    if (deferral.stage != DEFERRED)
        return ph_dependents_mark(&job);
    PH_ASSERT(deadline == PH_WITHIN_BUDGET);
    ph_finalizers_choose(&job, deferral.results);
    deferral.stage = marker->read_failed ? OVER : CHOSEN;
    return true;
}

void ph_weak_sift(struct ph_marker *marker, bool all) {
    const struct ph_weak_job job = {.marker = marker, .deadline = PH_WITHIN_BUDGET};
    ph_links_sift(&job, PH_SHORT_LINKS, all ? PH_ROW_PENDING : PH_ROW_FRESH);
    ph_links_sift(&job, PH_LONG_LINKS, all ? PH_ROW_PENDING : PH_ROW_FRESH);
    if (all)
        ph_finalizers_sift(&job);
}

void ph_weak_mark_all(struct ph_marker *marker) {
    const struct ph_weak_job job = {.marker = marker, .deadline = PH_NO_DEADLINE};
    ph_weak_hand_over();
    ph_finalizers_mark_rows(&job, PH_ROW_USED);
    ph_ephemerons_mark_values(&job, PH_ROW_USED);
}

/* Weak processing. */

bool ph_weak_end_survey(struct ph_mark_pause *pause, const struct ph_weak_job *job) {
    ph_ephemerons_mark_values(job, PH_ROW_PENDING);
    ph_dependents_mark(job);
    return ph_mark_pause_is_valid(pause, job->marker);
}

void ph_weak_break_dependents(const struct ph_weak_job *job) {
    ph_ephemerons_break(job);
    /* These stay pending, since a finalizer may yet keep an owner. */
    PH_FOR_EACH_ROW_IN (walk, job, PH_STACKS, PH_ROW_PENDING)
        ph_weak_set(walk.place, PH_ROW_ENDED, true);
}

void ph_weak_end_dead_rows(const struct ph_weak_job *job) {
    static const enum ph_weak_table_name names[] = {PH_SHORT_LINKS, PH_LONG_LINKS, PH_EPHEMERONS};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++)
        PH_FOR_EACH_ROW_IN (walk, job, names[index], PH_ROW_PENDING)
            if (ph_job_is_unreached(job, walk.place.row->key))
                ph_weak_end_row(walk.place);
}

static void remove_ended(enum ph_weak_table_name name, struct ph_weak_results *results) {
    const size_t before = tables[name].charged_bytes;
    ph_weak_table_remove_ended(&tables[name]);
    results->released_bytes += ph_excess(before, tables[name].charged_bytes);
}

void ph_weak_commit(struct ph_weak_results *results) {
    ph_finalizers_make_ended_due(results);
    ph_stacks_disown_ended();
    for (enum ph_weak_table_name name = 0; name < PH_WEAK_TABLES; name++)
        remove_ended(name, results);
    ph_dependents_release();
    ph_weak_update_hook();
}

/* Returns false if it has left work to the marker process. */
static bool choose_finalizers(const struct ph_mark_pause *pause, struct ph_weak_job job,
                              bool may_defer, struct ph_weak_results *results) {
    const size_t count = ph_finalizers_sift(&job);
    if (!count)
        return true;
    /* Trace functions run only in a pause, and no finalizer may see a weak field uncleared. */
    if (!may_defer || deferral.stage != NOT_DEFERRED || ph_types.any_has_trace ||
        ph_types.any_has_weak_fields)
        return ph_finalizers_choose(&job, results);
    job.deadline = ph_mark_pause_deadline(pause, ph_options.gc_pause);
    if (ph_finalizers_may_fit(count, ph_excess(job.deadline, ph_now())) &&
        ph_finalizers_choose(&job, results))
        return true;
    deferral.stage = DEFERRED;
    deferral.results = results;
    return false;
}

bool ph_weak_process(struct ph_mark_pause *pause, struct ph_marker *marker, bool may_defer,
                     struct ph_weak_results *results) {
    const struct ph_weak_job job = {.marker = marker, .deadline = PH_NO_DEADLINE};
    if (ph_is_survey(pause->traced_kinds))
        return ph_weak_end_survey(pause, &job);
    if (!ph_mark_pause_is_valid(pause, marker))
        return false;
    ph_links_clear(&job, PH_SHORT_LINKS);
    ph_weak_break_dependents(&job);
    ph_weak_fields_clear(marker);
    /* The program must find these gone even if the cycle never ends. */
    remove_ended(PH_SHORT_LINKS, results);
    remove_ended(PH_EPHEMERONS, results);
    if (!choose_finalizers(pause, job, may_defer, results) ||
        !ph_mark_pause_is_valid(pause, marker))
        return false;
    ph_links_clear(&job, PH_LONG_LINKS);
    ph_weak_fields_clear(marker);
    ph_weak_end_dead_rows(&job);
    ph_weak_commit(results);
    return true;
}
