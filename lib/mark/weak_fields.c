#include "lib/mark/weak_fields.h"

#include "lib/mark/candidates.h"
#include "lib/os/process/marker_process.h"

struct visit {
    const struct ph_marker *marker;
    const struct ph_type *type;
};

static size_t target_of(const struct visit *visit, const uintptr_t *field) {
    return ph_field_target(&visit->marker->filter, visit->type, field);
}

static bool is_unreached(const struct visit *visit, size_t offset) {
    const struct ph_pointer_filter *filter = &visit->marker->filter;
    return offset < filter->extent &&
           ph_is_unreached(visit->marker->table, (const char *)filter->base + offset);
}

static void note_field(void *context, uintptr_t *field) {
    const struct visit *visit = context;
    const size_t offset = target_of(visit, field);
    ph_remember_if_candidate(offset, field);
    if (is_unreached(visit, offset))
        ph_set_card(visit->marker->table, PH_CARDS_WEAK,
                    (uintptr_t)field - visit->marker->filter.base);
}

void ph_weak_fields_note(struct ph_worker *worker, const struct ph_typed_part *part) {
    ph_visit_fields(part->type, PH_WEAK, part->block, part->from, part->to, note_field,
                    &(struct visit){worker->marker, part->type});
}

static void sift_part(struct ph_worker *worker, const struct ph_typed_part *part) {
    /* Asking whether to yield takes two system calls. */
    enum { BYTES_PER_YIELD = 64 * 1024 };
    ph_weak_fields_note(worker, part);
    worker->effort += part->to - part->from;
    if (worker->effort >= BYTES_PER_YIELD) {
        worker->effort = 0;
        ph_marker_process_yield();
    }
}

void ph_weak_fields_sift(struct ph_marker *marker) {
    ph_visit_cards(&marker->first, PH_CARDS_WEAK, sift_part);
}

static void clear_field(void *context, uintptr_t *field) {
    if (is_unreached(context, target_of(context, field)))
        *field = 0;
}

static void clear_part(struct ph_worker *worker, const struct ph_typed_part *part) {
    ph_visit_fields(part->type, PH_WEAK, part->block, part->from, part->to, clear_field,
                    &(struct visit){worker->marker, part->type});
}

void ph_weak_fields_clear(struct ph_marker *marker) {
    if (!ph_is_survey(marker->table->traced_kinds))
        ph_visit_cards(&marker->first, PH_CARDS_WEAK, clear_part);
}

bool ph_weak_fields_keep_targets(struct ph_marker *marker) {
    struct ph_mark_table *table = marker->table;
    ph_visit_cards(&marker->first, PH_CARDS_WEAK, ph_weak_fields_note);
    const bool has_spared = table->has_cards[PH_CARDS_WEAK];
    table->keeps_weak_targets = true;
    ph_visit_cards(&marker->first, PH_CARDS_WEAK, ph_scan_typed_part);
    return has_spared;
}
