/* Draws a tour's chart from the view's tables or from a save, and saves it. */
#include "lib/persist/follow.h"

static size_t pending_bytes(size_t slots) {
    return ph_round_up(slots, PH_WORD_BITS) / 8;
}

static struct ph_layout lay_out(const struct ph_progress *progress) {
    struct ph_layout layout = {0};
    const struct {
        size_t *start, size;
    } parts[] = {
        {&layout.roots, progress->roots * sizeof(struct ph_root_tally)},
        {&layout.pending, pending_bytes(progress->slots)},
        {&layout.slot_entries, progress->slots * sizeof(struct ph_slot_entry)},
        {&layout.sums, progress->slots * PH_UNIT_PAGES * sizeof(uint64_t)},
        {&layout.marks, progress->words * sizeof(struct ph_marks)},
        {&layout.held, progress->held_by ? progress->words * sizeof(uint64_t) : 0},
    };
    layout.end = ph_round_up(sizeof *progress, PH_PAGE);
    for (size_t index = 0; index < sizeof parts / sizeof *parts; index++) {
        *parts[index].start = layout.end;
        layout.end += ph_round_up(parts[index].size, PH_PAGE);
    }
    return layout;
}

static bool reserve_tables(struct ph_tour *tour, size_t roots) {
    return (ph_area_reserve(&tour->entries,
                            (tour->view.slots + 2) * sizeof(struct ph_chart_entry)) &&
            ph_area_reserve(&tour->roots, roots * sizeof(struct ph_root_tally))) ||
           ph_view_lacks_memory(&tour->view);
}

/* Runs come in address order. `words` starts at 1, since a free slot's word must stay zero. */
static bool add_run(struct ph_tour *tour, size_t first, struct ph_slot_entry run, uint64_t *words) {
    if (!ph_entry_starts_run(run))
        return true;
    if (!first || !ph_entry_is_sound(run) || first + run.reach > tour->view.slots ||
        ph_tour_entry(tour, first)->words)
        return PH_DAMAGED(&tour->view, "its table of the blocks at %p makes no sense",
                          (void *)(tour->view.base + ph_slot_bytes(first)));
    struct ph_chart_entry entry = ph_chart_describe(
        (ph_slot)first, run.kind, run.use == PH_SLOT_SPAN ? ph_class_of(run.size) : 0, run.offset);
    entry.word = (uint32_t)*words;
    *words += entry.words;
    for (size_t slot = first; slot < first + run.reach; slot++)
        *ph_tour_entry(tour, slot) = entry;
    return *words <= UINT32_MAX ||
           PH_FAIL(&tour->view.trouble, EFBIG, "the heap has too many blocks to be collected");
}

static size_t group_count(const struct ph_tour *tour) {
    return tour->view.slots / PH_GROUP_SLOTS;
}

static bool draw_entries(struct ph_tour *tour) {
    struct ph_slot_entry *entries = tour->group.entries;
    for (size_t group = 0; group < group_count(tour); group++) {
        if (!ph_view_entries(&tour->view, group, entries))
            return false;
        for (size_t index = 0; index < PH_GROUP_SLOTS; index++)
            if (!add_run(tour, group * PH_GROUP_SLOTS + index, entries[index],
                         &tour->progress.words))
                return false;
    }
    return true;
}

static void draw_run(struct ph_tour *tour, const struct ph_chart_entry *entry,
                     struct ph_slot_entry run, const uint64_t *live) {
    for (size_t word = 0; word < ph_min(entry->words, PH_SPAN_WORDS); word++)
        *(struct ph_marks *)ph_work_edit(&tour->work,
                                         ph_tour_marks_at(tour, entry, word * PH_WORD_BITS)) =
            (struct ph_marks){.unreached = live[word]};
    struct ph_class_tally *tally = ph_tour_class(tour, entry);
    const size_t blocks = entry->size ? run.live : 1;
    ph_amount_add(&tally->used, blocks, ph_entry_block_size(run));
    ph_amount_add(&tour->progress.used, blocks, ph_entry_block_size(run));
    tally->run_bytes += ph_slot_bytes(run.reach);
}

static bool draw_group(struct ph_tour *tour, size_t group) {
    struct ph_group *contents = &tour->group;
    uint64_t sums[PH_GROUP_DATA_PAGES];
    ph_view_hold(&tour->view);
    const bool is_read =
        ph_view_group(&tour->view, group, contents) && ph_view_sums(&tour->view, group, sums);
    ph_view_let_go(&tour->view);
    if (!is_read)
        return false;
    ph_work_store(&tour->work, tour->layout.sums + group * sizeof sums, sums, sizeof sums);
    ph_work_store(&tour->work, tour->layout.slot_entries + group * sizeof contents->entries,
                  contents->entries, sizeof contents->entries);
    for (size_t index = 0; index < PH_GROUP_SLOTS; index++) {
        const struct ph_chart_entry *entry = ph_tour_run(tour, group * PH_GROUP_SLOTS + index);
        if (entry)
            draw_run(tour, entry, contents->entries[index], contents->live[index]);
    }
    return !tour->work.has_failed;
}

static void hold(struct ph_tour *tour, size_t place) {
    if (place >= ph_slot_bytes(tour->view.slots))
        return;
    const struct ph_chart_entry *entry = ph_tour_entry(tour, place >> PH_SLOT_SHIFT);
    const size_t index = ph_chart_index(entry, place);
    *(uint64_t *)ph_work_edit(&tour->work, ph_tour_held_at(tour, entry, index)) |= ph_bit(index);
}

/*
 * A compiler may keep only a pointer to a block's end, and the bit does not say where it pointed.
 */
static void draw_held(struct ph_tour *tour, const struct ph_bits *held) {
    PH_FOR_EACH_MEMBER (number, held) {
        hold(tour, number * PH_MIN_ALIGNMENT - 1);
        hold(tour, number * PH_MIN_ALIGNMENT);
        hold(tour, (number + 1) * PH_MIN_ALIGNMENT - 1);
    }
}

/*
 * The bitmaps come first, since a miss there costs a write too. What each slot and page needs, here
 * and in the store's table of checksums, counts against the budget as well.
 */
static bool share_memory(struct ph_tour *tour, size_t bytes) {
    const size_t per_slot = sizeof(struct ph_chart_entry) + PH_UNIT_PAGES * sizeof(uint64_t);
    bytes = ph_excess(bytes, tour->view.slots * per_slot + tour->work.notes.size);
    const size_t for_work = ph_min(tour->layout.end, bytes - bytes / 8);
    return ph_work_budget(&tour->work, for_work) &&
           ph_window_start(&tour->window, &tour->work, tour->layout.sums, bytes - for_work) &&
           ph_follow_start(tour);
}

bool ph_tour_start(struct ph_tour *tour, struct ph_tour_settings settings) {
    struct ph_progress *progress = &tour->progress;
    ph_tour_end(tour);
    if (!ph_view_roots(&tour->view, &tour->listed))
        return false;
    const size_t roots = tour->listed.length / sizeof(struct ph_root);
    *progress =
        (struct ph_progress){.snapshot = tour->view.as_of,
                             .slots = tour->view.slots,
                             .words = 1,
                             .roots = roots,
                             .held_by = settings.held                       ? PH_HELD_BY_PROGRAM
                                        : settings.rules & PH_TOUR_PAST_END ? PH_HELD_PAST_END
                                                                            : PH_HELD_NONE,
                             .rules = settings.rules};
    if (!reserve_tables(tour, roots) || !draw_entries(tour))
        return false;
    for (size_t index = 0; index < roots; index++)
        ph_tour_root(tour, index)->root = ((const struct ph_root *)tour->listed.area.data)[index];
    tour->layout = lay_out(progress);
    if (!ph_work_start(&tour->work, &tour->view, tour->layout.end / PH_PAGE, settings.token) ||
        !share_memory(tour, settings.memory_bytes))
        return false;
    for (size_t group = 0; group < group_count(tour); group++)
        if (!draw_group(tour, group))
            return false;
    if (settings.held)
        draw_held(tour, settings.held);
    return !tour->work.has_failed;
}

static bool senseless(struct ph_tour *tour) {
    return !tour->work.has_failed && PH_DAMAGED(&tour->view, "its collector's work makes no sense");
}

static bool load_progress(struct ph_tour *tour) {
    struct ph_progress *progress = &tour->progress;
    const size_t size = tour->work.head.pages * PH_PAGE;
    if (size < sizeof *progress)
        return senseless(tour);
    ph_work_load(&tour->work, 0, progress, sizeof *progress);
    tour->layout = lay_out(progress);
    return (progress->slots <= tour->view.slots && progress->slots % PH_GROUP_SLOTS == 0 &&
            progress->words <= UINT32_MAX && progress->roots <= PH_MOST_ROOTS &&
            progress->roots_apart <= progress->roots && progress->stage <= PH_TOUR_DONE &&
            progress->orphan < ph_slot_bytes(progress->slots) && tour->layout.end == size) ||
           senseless(tour);
}

/* The bits that stand for blocks, in the word that has a block's. */
static uint64_t blocks_in_word(const struct ph_chart_entry *entry, size_t index) {
    const size_t blocks =
        entry->size ? ph_classes[ph_class_of(entry->size)].span_blocks : entry->words;
    return ph_bits_below(ph_excess(blocks, ph_round_down(index, PH_WORD_BITS)));
}

/* Also for the entry of a free slot. */
static bool has_sound_marks(struct ph_tour *tour, const struct ph_chart_entry *entry) {
    for (size_t word = 0; word < ph_max(entry->words, 1); word++) {
        const size_t index = word * PH_WORD_BITS;
        const struct ph_marks *marks =
            ph_work_at(&tour->work, ph_tour_marks_at(tour, entry, index));
        if ((marks->unreached | marks->grey) & ~blocks_in_word(entry, index))
            return false;
    }
    return true;
}

static bool has_sound_chart(struct ph_tour *tour) {
    const size_t orphan = tour->progress.orphan;
    const struct ph_chart_entry *entry = ph_tour_entry(tour, orphan >> PH_SLOT_SHIFT);
    const size_t index = ph_chart_index(entry, orphan);
    bool is_sound = (!orphan || blocks_in_word(entry, index) & ph_bit(index)) &&
                    has_sound_marks(tour, &(struct ph_chart_entry){0});
    for (size_t slot = 0; is_sound && slot < tour->progress.slots; slot++)
        is_sound = !ph_tour_run(tour, slot) || has_sound_marks(tour, ph_tour_run(tour, slot));
    return is_sound && !tour->work.has_failed;
}

bool ph_tour_resume(struct ph_tour *tour, struct ph_work_head head, size_t memory_bytes) {
    const struct ph_progress *progress = &tour->progress;
    struct ph_work *work = &tour->work;
    ph_tour_end(tour);
    if (!ph_work_resume(work, &tour->view, head) || !ph_work_budget(work, 0) ||
        !load_progress(tour))
        return false;
    tour->view.as_of = progress->snapshot;
    tour->view.slots = progress->slots;
    tour->view.salvaged_pages = progress->salvaged_pages;
    tour->window.read_bytes = progress->read_bytes;
    tour->window.lost_pages = progress->lost_pages;
    tour->window.first_lost = progress->first_lost;
    tour->credited = progress->reached;
    if (!reserve_tables(tour, progress->roots) || !share_memory(tour, memory_bytes))
        return false;
    ph_work_load(work, tour->layout.roots, tour->roots.data,
                 progress->roots * sizeof(struct ph_root_tally));
    uint64_t words = 1;
    for (size_t slot = 0; slot < progress->slots; slot++) {
        const uint8_t *pending = ph_work_at(work, tour->layout.pending + slot / 8);
        if (*pending >> slot % 8 & 1)
            ph_follow_slot(tour, slot);
        if (!add_run(tour, slot, ph_tour_slot(tour, slot), &words))
            return false;
    }
    return (words == progress->words && has_sound_chart(tour)) || senseless(tour);
}

bool ph_tour_save(struct ph_tour *tour) {
    const struct ph_progress *progress = &tour->progress;
    struct ph_work *work = &tour->work;
    ph_follow_put_off(tour);
    ph_work_store(work, 0, progress, sizeof *progress);
    ph_work_store(work, tour->layout.roots, tour->roots.data,
                  progress->roots * sizeof(struct ph_root_tally));
    ph_work_store(work, tour->layout.pending, tour->pending.area.data,
                  pending_bytes(progress->slots));
    return ph_work_save(work);
}

void ph_tour_retire(struct ph_tour *tour) {
    ph_work_end(&tour->work);
    ph_window_end(&tour->window);
    ph_bits_drop(&tour->pending);
    ph_area_drop(&tour->entries);
    ph_area_drop(&tour->listed.area);
    ph_area_drop(&tour->stack);
}

void ph_tour_end(struct ph_tour *tour) {
    ph_tour_retire(tour);
    ph_area_drop(&tour->roots);
    tour->credited = (struct ph_amount){0};
    tour->window.read_bytes = tour->window.lost_pages = tour->window.first_lost = 0;
}
