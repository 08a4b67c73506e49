#include "lib/gc/move/evacuate.h"

#include "lib/gc/move/hash.h"
#include "lib/gc/weak/weak.h"
#include "lib/heap/heap.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/flush.h"
#include "lib/heap/span/span_lists.h"
#include "lib/mark/candidates.h"
#include "lib/mark/exact.h"
#include "lib/mark/table_sync.h"
#include "lib/os/core/clock.h"
#include "policies/gc/evacuation.h"

/* Each store may take a fault, and this many of those take a few dozen microseconds. */
enum { STORES_PER_CLOCK_READING = 24 };

static struct ph_space *const space = &ph_primary_space;

static struct {
    size_t next_span, next_block; /* among the candidates, and in that span */
    bool has_garbage;             /* that span has the old place of a block */
    uint64_t moved_bytes;
} progress;

/* The work of one pause. */
struct evacuation {
    struct ph_mark_table *table;
    struct ph_pointer_filter filter;
    bool is_test;
    uint64_t deadline;
    size_t stores;
    size_t moved_bytes;
    bool has_lost_table;
};

struct move {
    const struct ph_pointer_filter *filter;
    const char *block, *copy;
    size_t size;
    const struct ph_type *type; /* of the block whose fields are being visited */
};

/* One block. */

static void repair_field(void *context, uintptr_t *field) {
    const struct move *move = context;
    if (ph_field_target(move->filter, move->type, field) - ph_offset_of(move->block) < move->size)
        *field += (uintptr_t)move->copy - (uintptr_t)move->block;
}

/* The copy's fields take the place of the block's in the remembered sets. */
static void adopt_field(void *context, uintptr_t *field) {
    const struct move *move = context;
    repair_field(context, field);
    ph_remember_if_candidate(ph_field_target(move->filter, move->type, field), field);
}

/* Repairs a remembered word, if it is still a field that refers to the block. */
static void repair_remembered(struct move *move, const uintptr_t *word) {
    size_t size;
    enum ph_kind kind;
    const char *holder = ph_heap_find(word, &size, &kind);
    if (!holder || !ph_kinds[kind].is_typed ||
        !(move->type = ph_type_at(holder, ph_block_shift_at(holder))))
        return;
    const size_t at = (size_t)((const char *)word - holder);
    for (enum ph_strength strength = 0; strength < PH_STRENGTHS; strength++)
        ph_visit_fields(move->type, strength, holder, at, at + sizeof *word, repair_field, move);
}

/* Returns a new block that has the identity of an old one, or NULL if memory has run out. */
static char *allocate_copy(struct ph_arena *arena, size_t size_class, const char *block) {
    void *copy = ph_arena_take_one(arena, size_class, NULL);
    if (!copy || ph_pass_on_identity(block, copy, ph_block_shift(size_class)))
        return copy;
    if (space->is_strict)
        ph_clear_live(space, copy);
    ph_flush_blocks(arena, size_class, &copy, 1);
    return NULL;
}

static bool move_block(struct evacuation *evacuation, struct ph_candidate *span, size_t index,
                       const struct ph_type *type) {
    const struct ph_run_info *info = ph_run_info(space, span->first);
    const size_t size = ph_span_class(info)->size, shift = ph_block_shift(span->size_class);
    char *block = ph_span_block(space, info, index);
    char *copy = allocate_copy(info->owner, span->size_class, block);
    if (!copy)
        return false;
    uintptr_t *fields[PH_MAX_REMEMBERED_FIELDS];
    const size_t count = ph_remembered_fields(span, index, fields);
    for (size_t field = 0; field < count; field++)
        __builtin_prefetch(fields[field], true);
    struct ph_candidate *destination = ph_candidate_at(ph_offset_of(copy));
    if (destination)
        destination->stays = true;
    ph_note_move(span, index, copy);
    memcpy(copy, block, size);
    struct move move = {&evacuation->filter, block, copy, size, type};
    for (enum ph_strength strength = 0; strength < PH_STRENGTHS; strength++)
        ph_visit_fields(move.type, strength, copy, 0, size, adopt_field, &move);
    ph_type_erase(block, shift);
    for (size_t field = 0; field < count; field++)
        repair_remembered(&move, fields[field]);

    ph_set_unreached(evacuation->table, block, true);
    evacuation->has_lost_table |= !ph_mark_table_add_scanned(evacuation->table, copy);
    if (evacuation->is_test)
        memset(block, PH_POISON, size);
    evacuation->moved_bytes += size;
    evacuation->stores += 1 + count + size / ph_page_size();
    return true;
}

/* One span. */

static bool is_out_of_time(struct evacuation *evacuation) {
    if (evacuation->stores < STORES_PER_CLOCK_READING)
        return false;
    if (ph_now() >= evacuation->deadline)
        return true;
    evacuation->stores = 0;
    return false;
}

/* The span may have been freed since it was chosen, or be one that the program is filling. */
static bool is_still_candidate(const struct ph_candidate *span) {
    if (span->stays || ph_tag(space, span->first) != PH_TAG_MANAGED ||
        ph_run_first(space, span->first) != span->first)
        return false;
    const struct ph_run_info *info = ph_run_info(space, span->first);
    return info->kind == PH_KIND_MOVABLE && info->size_class == span->size_class && info->used &&
           info->used <= span->used;
}

/* Keeps allocation out of a span until a block in it is freed. */
static void retire(struct ph_run_info *info) {
    ph_span_set_state(info->owner, info, PH_RUN_UNAVAILABLE);
    info->review_at = (uint16_t)(info->used - 1);
}

/* Returns a block's type if the block is live and can move, or else NULL. */
static const struct ph_type *type_if_movable(const struct evacuation *evacuation,
                                             const struct ph_candidate *span, size_t index) {
    const char *block = ph_span_block(space, ph_run_info(space, span->first), index);
    return !ph_is_pinned(span, index) && !ph_is_unreached(evacuation->table, block) &&
                   ph_can_note_move(span, index)
               ? ph_type_at(block, ph_block_shift(span->size_class))
               : NULL;
}

/*
 * Moves a span's blocks from `progress.next_block` on. False if the time has run out.
 *
 * Outside tests, blocks move only to holes, so the heap never grows for a move and no block moves
 * to and fro. If there is no hole, the span stays and provides those for the next candidates.
 */
static bool evacuate_span(struct evacuation *evacuation, struct ph_candidate *span) {
    struct ph_run_info *info = ph_run_info(space, span->first);
    const struct ph_list *partial = &info->owner->by_class[span->size_class].partial;
    retire(info);
    for (size_t *index = &progress.next_block;
         *index < ph_span_class(info)->span_blocks && !span->stays; ++*index) {
        const uint64_t rest =
            *ph_used_word(space, span->first, *index / PH_WORD_BITS) >> *index % PH_WORD_BITS;
        if (!(rest & 1)) {
            *index |= rest ? 0 : PH_WORD_BITS - 1;
            continue;
        }
        span->has_pins |= ph_is_pinned(span, *index);
        const struct ph_type *type = type_if_movable(evacuation, span, *index);
        if (!type)
            continue;
        if (is_out_of_time(evacuation))
            return false;
        span->stays = (!partial->first && !evacuation->is_test) ||
                      !move_block(evacuation, span, *index, type);
        progress.has_garbage |= !span->stays;
    }
    /* Otherwise the sweep frees the span, or makes it available if it still has pinned blocks. */
    if ((span->stays || !progress.has_garbage) && info->used < ph_span_class(info)->span_blocks)
        ph_span_review_state(info->owner, info);
    return true;
}

/* The pause. */

static void go_to_span(size_t index) {
    progress.next_span = index;
    progress.next_block = 0;
    progress.has_garbage = false;
}

bool ph_evacuation_has_more(void) {
    return ph_has_candidates() && progress.next_span < ph_vector_count(&ph_candidates.spans);
}

/*
 * Pins what two registers of a stopped thread add up to. A loop over two blocks, such as glibc's
 * memcmp, may keep the address of one and only the distance to the other.
 */
static void pin_sums_of_registers(void) {
    enum { MAX_GENERAL_REGISTERS = 32 }; /* each thread's are saved side by side */
    const uintptr_t *words = ph_paused_world.saved.mapping.data, base = ph_base(space);
    const size_t count = ph_paused_world.saved.length / sizeof *words;
    for (size_t index = 0; index < count; index++) {
        /* The heap is near the middle of the address space, so one of the two is in this range. */
        if (words[index] < base / 2 || words[index] / 2 > base)
            continue;
        const size_t end = ph_min(index + MAX_GENERAL_REGISTERS, count);
        for (size_t other = ph_excess(index, MAX_GENERAL_REGISTERS); other < end; other++)
            ph_pin((const void *)(words[index] + words[other]));
    }
}

static void evacuate_spans(struct evacuation *evacuation) {
    /* Or else taking a block could free some in a retired span, and so make that available. */
    ph_remote_drain_all(space);
    /* In a test, no candidate may stay because it has received a block. */
    if (evacuation->is_test)
        PH_FOR_EACH_ITEM (span, &ph_candidates.spans)
            if (is_still_candidate(span))
                retire(ph_run_info(space, span->first));
    for (; ph_evacuation_has_more(); go_to_span(progress.next_span + 1)) {
        struct ph_candidate *span = &ph_candidates.spans.items[progress.next_span];
        evacuation->stores++;
        if (is_out_of_time(evacuation) ||
            (is_still_candidate(span) && !evacuate_span(evacuation, span)))
            return;
    }
}

bool ph_evacuate(struct ph_mark_pause *pause, struct ph_mark_table *table, bool has_deadline) {
    if (!ph_evacuation_has_more())
        return true;
    const uint64_t now = ph_now();
    struct evacuation evacuation = {
        .table = table, .is_test = ph_options.gc_test == PH_GC_TEST_MOVE, .deadline = UINT64_MAX};
    if (has_deadline && !evacuation.is_test)
        evacuation.deadline = now + ph_time_to_move(ph_options.gc_pause, now - pause->started_at);
    ph_filter_init(&evacuation.filter, ph_base(space), ph_slice_bytes(table->slices));
    pin_sums_of_registers();
    evacuate_spans(&evacuation);
    if (evacuation.moved_bytes)
        ph_weak_repair();
    progress.moved_bytes += evacuation.moved_bytes;
    pause->used_bytes += evacuation.moved_bytes;
    if (evacuation.has_lost_table)
        pause->skip = PH_SKIP_FOR_MEMORY;
    return !evacuation.has_lost_table;
}

void ph_evacuation_end(void) {
    if (ph_has_candidates() && !ph_evacuation_has_more())
        ph_evacuation_note_lasting_holes();
    ph_candidates_clear();
    go_to_span(0);
}

bool ph_evacuation_sweep(size_t slices) {
    enum { BYTES_PER_SLICE = 2048 };
    return ph_candidates_release(ph_min(slices, SIZE_MAX / BYTES_PER_SLICE) * BYTES_PER_SLICE);
}

uint64_t ph_moved_bytes(void) {
    return progress.moved_bytes;
}
