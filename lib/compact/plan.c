#include "lib/compact/plan.h"

#include "lib/heap/thread/thread.h"
#include "lib/os/core/clock.h"
#include "policies/heap/compaction.h"

enum {
    /* A larger batch packs better. Each unit is compared with up to this many groups. */
    MAX_GROUPS = 4096,
    MAX_UNITS = 4 * MAX_GROUPS,
};

static struct ph_space *const space = &ph_primary_space;

bool ph_plan_start_pass(struct ph_plan *plan) {
    plan->next_slice = 1;
    plan->spans_left = 0;
    for (ph_slice slice = 1; slice < ph_slice_count(space); slice++)
        plan->spans_left += ph_span_may_merge(slice);
    return plan->spans_left > 1;
}

bool ph_plan_start_batch(struct ph_plan *plan, const struct ph_survey *survey) {
    plan->quarters = (uint8_t)(PH_QUARTERS / ph_compaction_units_per_span(
                                                 survey->room, plan->spans_left, PH_QUARTERS));
    plan->units = 0;
    ph_vector_clear(&plan->groups);
    ph_vector_clear(&plan->masks);
    return survey->room && plan->next_slice < ph_slice_count(space);
}

/* A unit is left out if memory has run out. */
static void add_unit(struct ph_plan *plan, struct ph_unit unit) {
    const size_t words = ph_unit_words(unit), count = ph_vector_count(&plan->groups);
    uint64_t mask[PH_MAX_MASK_WORDS];
    if (!ph_unit_read_mask(unit, mask) || !ph_mask_pages(mask, words))
        return;
    size_t index = 0;
    while (index < count && (ph_masks_overlap(mask, &plan->masks.items[index * words], words) ||
                             plan->groups.items[index].count == PH_MAX_GROUP_UNITS))
        index++;
    if (index == count &&
        !(ph_vector_reserve(&plan->groups, count + 1) &&
          ph_vector_append(&plan->masks, mask, words) && ph_vector_push(&plan->groups, {0})))
        return;
    for (size_t word = 0; word < words; word++)
        plan->masks.items[index * words + word] |= mask[word];
    struct ph_group *group = &plan->groups.items[index];
    group->units[group->count++] = unit;
    plan->units++;
}

bool ph_plan_extend(struct ph_plan *plan, const struct ph_survey *survey, uint64_t deadline) {
    for (; plan->next_slice < ph_slice_count(space); plan->next_slice++) {
        if (!ph_span_may_merge(plan->next_slice))
            continue;
        if (plan->units >= ph_min(MAX_UNITS, survey->room) ||
            ph_vector_count(&plan->groups) >= MAX_GROUPS)
            return true;
        for (size_t quarter = 0; quarter < PH_QUARTERS; quarter += plan->quarters) {
            const struct ph_unit unit = {plan->next_slice, (uint8_t)quarter, plan->quarters};
            const struct ph_mapping *mapping = ph_survey_find_writable(survey, ph_unit_range(unit));
            if (mapping && mapping->kind == PH_MAPPING_ANONYMOUS)
                add_unit(plan, unit);
        }
        plan->spans_left = ph_excess(plan->spans_left, 1);
        if (ph_now() >= deadline) {
            plan->next_slice++;
            return false;
        }
    }
    return true;
}

void ph_plan_end(struct ph_plan *plan) {
    ph_vector_free(&plan->groups);
    ph_vector_free(&plan->masks);
}
