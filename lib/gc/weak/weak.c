#include "lib/gc/weak/tables.h"

#include "lib/heap/space/hooks.h"
#include "lib/heap/type.h"
#include "lib/mark/candidates.h"
#include "lib/mark/weak_fields.h"

struct ph_weak_table ph_weak_tables[PH_WEAK_TABLES];

static struct ph_weak_table *const tables = ph_weak_tables;

static void forget(const void *block) {
    ph_finalizers_swap((void *)block, &(struct ph_finalizer){0});
    ph_stacks_set((void *)block, (struct ph_range){0});
}

void ph_weak_update_hook(void) {
    ph_block_hook *hook = tables[PH_FINALIZERS].count || tables[PH_STACKS].count ? forget : NULL;
    if (atomic_load_explicit(&ph_hooks.forget, memory_order_relaxed) != hook)
        atomic_store_explicit(&ph_hooks.forget, hook, memory_order_relaxed);
}

/* Marking. */

void ph_weak_begin(bool is_minor) {
    for (size_t name = 0; name < PH_WEAK_TABLES; name++)
        ph_weak_table_begin(&tables[name], is_minor);
}

/* No barrier sees the program write to an owned stack, so each pause scans all the live ones. */
static void hand_over(bool is_pause) {
    size_t pending = 0;
    for (size_t name = 0; name < PH_WEAK_TABLES; name++)
        pending += ph_weak_table_hand_over(&tables[name], is_pause && name == PH_STACKS);
    const size_t dependents = tables[PH_EPHEMERONS].count + tables[PH_STACKS].count;
    ph_dependents_reserve(ph_min(pending, dependents));
}

void ph_weak_hand_over(void) {
    hand_over(false);
}

bool ph_weak_enter_pause(struct ph_mark_pause *pause) {
    hand_over(true);
    if (!ph_stacks_leave_out(pause->roots))
        pause->skip = PH_SKIP_FOR_MEMORY;
    return !pause->skip.reason;
}

bool ph_weak_mark(struct ph_marker *marker, uint64_t deadline) {
    const struct ph_weak_job job = {.marker = marker, .deadline = deadline};
    ph_weak_sift_movable(&job);
    ph_finalizers_mark_rows(&job, PH_ROW_FRESH);
    return ph_dependents_mark(&job);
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

void ph_weak_break(const struct ph_weak_job *job) {
    ph_links_clear(job, PH_SHORT_LINKS);
    ph_ephemerons_break(job);
    /* These stay pending, since a finalizer may yet keep an owner. */
    PH_FOR_EACH_ROW_IN (walk, job, PH_STACKS, PH_ROW_PENDING)
        ph_weak_set(walk.place, PH_ROW_ENDED, true);
}

/* Ends the rows that lie in garbage, once all marking is over. */
static void end_dead_rows(const struct ph_weak_job *job, enum ph_weak_table_name name) {
    PH_FOR_EACH_ROW_IN (walk, job, name, PH_ROW_PENDING)
        if (ph_job_is_unreached(job, ph_weak_load(walk.place.row->key)))
            ph_weak_end_row(walk.place);
}

void ph_weak_resurrect(const struct ph_weak_job *job, struct ph_weak_results *results) {
    ph_finalizers_choose(job, results);
    if (job->marker->read_failed)
        return;
    end_dead_rows(job, PH_SHORT_LINKS);
    end_dead_rows(job, PH_LONG_LINKS);
    end_dead_rows(job, PH_EPHEMERONS);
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
    results->is_unfinished = false;
}

/*
 * A long link would let the program reach a block whose fate is still open. Trace functions run,
 * weak fields are cleared and blocks move only in a pause.
 */
static bool can_finish_later(const struct ph_weak_job *job) {
    return !ph_links_have_unreached_target(job, PH_LONG_LINKS) && !ph_types.any_has_trace &&
           !ph_types.any_has_weak_fields && !ph_has_candidates();
}

bool ph_weak_process(struct ph_mark_pause *pause, struct ph_marker *marker, bool may_defer,
                     struct ph_weak_results *results) {
    const struct ph_weak_job job = {.marker = marker, .deadline = PH_NO_DEADLINE};
    /* A survey frees nothing and so breaks nothing. */
    if (ph_is_survey(marker->table->traced_kinds)) {
        ph_ephemerons_mark_values(&job, PH_ROW_PENDING);
        ph_dependents_mark(&job);
        return ph_mark_pause_is_valid(pause, marker);
    }
    if (!ph_mark_pause_is_valid(pause, marker))
        return false;
    ph_weak_break(&job);
    ph_weak_fields_clear(marker);
    /* The program must find these gone even if the cycle never ends. */
    remove_ended(PH_SHORT_LINKS, results);
    remove_ended(PH_EPHEMERONS, results);
    results->is_unfinished = may_defer && ph_finalizers_sift(&job) && can_finish_later(&job);
    if (results->is_unfinished)
        return true;
    ph_weak_resurrect(&job, results);
    if (!ph_mark_pause_is_valid(pause, marker))
        return false;
    ph_links_clear(&job, PH_LONG_LINKS);
    ph_weak_fields_clear(marker);
    ph_weak_commit(results);
    return true;
}

void ph_weak_finish(struct ph_marker *marker, struct ph_weak_results *results) {
    ph_weak_resurrect(&(struct ph_weak_job){.marker = marker, .deadline = PH_WITHIN_BUDGET},
                      results);
}
