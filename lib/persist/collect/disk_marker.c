/* A tour's stages. Each goes on only when all that it has marked has been followed. */
#include "lib/persist/collect/disk_scan.h"

enum {
    /* For looking at a word of a bitmap. */
    EFFORT_PER_WORD = 16,
    /* Roots whose blocks share pages each read those again. Past this many heaps, that must end. */
    MAX_READINGS = 2,
};

static void enter(struct ph_disk_marker *marker, enum ph_disk_stage stage) {
    marker->progress.stage = stage;
    marker->progress.next = 0;
}

/* Adds what has been reached since the last call to the tally of whatever led to it. */
static void give_credit(struct ph_disk_marker *marker) {
    struct ph_disk_progress *progress = &marker->progress;
    if (progress->stage >= PH_DISK_STAGE_COUNT) {
        progress->reached = marker->credited;
        return;
    }
    struct ph_block_total *tally = progress->stage == PH_DISK_STAGE_HELD ? &progress->held
                                   : progress->next && progress->next == progress->roots_apart
                                       ? &ph_disk_root(marker, progress->next - 1)->reached
                                       : &progress->other_roots;
    tally->blocks += progress->reached.blocks - marker->credited.blocks;
    tally->bytes += progress->reached.bytes - marker->credited.bytes;
    marker->credited = progress->reached;
}

static void follow_next_root(struct ph_disk_marker *marker) {
    struct ph_disk_progress *progress = &marker->progress;
    if (progress->next >= progress->roots) {
        enter(marker, progress->held_by ? PH_DISK_STAGE_HELD : PH_DISK_STAGE_COUNT);
        return;
    }
    const bool is_apart = progress->next + 1 == progress->roots ||
                          marker->window.read_bytes <= MAX_READINGS * marker->filter.extent;
    progress->roots_apart += is_apart;
    do {
        const size_t place =
            ph_disk_root(marker, progress->next++)->root.address - marker->view.base;
        if (place < marker->filter.extent)
            ph_disk_scan_mark(marker, place);
    } while (!is_apart && progress->next < progress->roots);
}

/* By each block's second byte, since its first is also just past the block before. */
static void follow_held(struct ph_disk_marker *marker, const struct ph_mark_entry *entry) {
    for (size_t first = 0; first < entry->words * (size_t)PH_WORD_BITS; first += PH_WORD_BITS) {
        const uint64_t held = *(const uint64_t *)ph_mark_state_at(
            &marker->work, ph_disk_held_offset(marker, entry, first));
        PH_FOR_EACH_BIT (bit, held & ph_disk_unreached(marker, entry, first))
            ph_disk_scan_mark(marker, ph_mark_entry_offset(entry, first + bit) + 1);
    }
}

static void count_unreached(struct ph_disk_marker *marker, const struct ph_mark_entry *entry) {
    size_t blocks = 0;
    for (size_t word = 0; word < entry->words; word++)
        blocks += ph_count_bits(ph_disk_unreached(marker, entry, word * PH_WORD_BITS));
    const size_t size = ph_disk_block_size(marker, entry);
    ph_amount_add(&ph_disk_class(marker, entry)->unreached, blocks, size);
    ph_amount_add(&marker->progress.unreached, blocks, size);
}

/* False once it has been through them all, and they have all been followed. */
static bool visit_runs(struct ph_disk_marker *marker, size_t until,
                       void (*visit)(struct ph_disk_marker *marker,
                                     const struct ph_mark_entry *entry)) {
    struct ph_disk_progress *progress = &marker->progress;
    if (progress->next >= progress->slices)
        return false;
    for (; progress->next < progress->slices && marker->effort < until; progress->next++) {
        const struct ph_mark_entry *entry = ph_disk_run(marker, progress->next);
        marker->effort += EFFORT_PER_WORD * (entry ? entry->words + 1U : 1);
        if (entry)
            visit(marker, entry);
    }
    return true;
}

/* A ring has then marked its own first orphan, which must stay as its head. */
static void restore_orphan(struct ph_disk_marker *marker) {
    const size_t place = marker->progress.orphan;
    const struct ph_mark_entry *entry = ph_disk_entry(marker, place >> PH_SLICE_SHIFT);
    const size_t index = ph_mark_entry_index(entry, place);
    if (place)
        ((struct ph_disk_marks *)ph_mark_state_edit(&marker->work,
                                                    ph_disk_marks_offset(marker, entry, index)))
            ->unreached |= ph_bit(index);
    marker->progress.orphan = 0;
}

/* Looks at one word. An orphan that a later one leads to is marked then, and so is no head. */
static void follow_next_orphan(struct ph_disk_marker *marker) {
    struct ph_disk_progress *progress = &marker->progress;
    restore_orphan(marker);
    if (progress->next >= marker->filter.extent) {
        enter(marker, PH_DISK_STAGE_DONE);
        return;
    }
    const size_t slice = progress->next >> PH_SLICE_SHIFT;
    const struct ph_mark_entry *entry = ph_disk_entry(marker, slice);
    size_t index = ph_mark_entry_index(entry, progress->next);
    const bool has_blocks = entry->size || ph_disk_run(marker, slice);
    const uint64_t orphans =
        has_blocks ? ph_disk_unreached(marker, entry, index) & ~(ph_bit(index) - 1) : 0;
    marker->effort += EFFORT_PER_WORD;
    index =
        ph_round_down(index, PH_WORD_BITS) + (orphans ? ph_lowest_bit(orphans) : PH_WORD_BITS - 1);
    if (orphans) {
        progress->orphan = ph_mark_entry_offset(entry, index);
        ph_disk_scan_push_block(marker, entry, index);
    }
    const size_t run_end =
        ph_slice_bytes(entry->size ? ph_mark_entry_first(entry) +
                                         ph_disk_slice(marker, ph_mark_entry_first(entry)).length
                                   : slice + 1);
    progress->next =
        entry->size ? ph_min(ph_mark_entry_offset(entry, index + 1), run_end) : run_end;
}

static void advance(struct ph_disk_marker *marker, size_t until) {
    switch (marker->progress.stage) {
    case PH_DISK_STAGE_ROOTS:
        follow_next_root(marker);
        break;
    case PH_DISK_STAGE_HELD:
        if (!visit_runs(marker, until, follow_held))
            enter(marker, PH_DISK_STAGE_COUNT);
        break;
    case PH_DISK_STAGE_COUNT:
        if (!visit_runs(marker, until, count_unreached))
            enter(marker, marker->window.lost_pages ? PH_DISK_STAGE_ORPHANS : PH_DISK_STAGE_DONE);
        break;
    default:
        follow_next_orphan(marker);
    }
}

bool ph_disk_marker_step(struct ph_disk_marker *marker, size_t effort) {
    struct ph_disk_progress *progress = &marker->progress;
    const size_t until = marker->effort + effort;
    while (!ph_disk_marker_is_done(marker) && !marker->work.has_failed &&
           ph_disk_scan_drain(marker, until)) {
        give_credit(marker);
        advance(marker, until);
    }
    give_credit(marker);
    progress->read_bytes = marker->window.read_bytes;
    progress->salvaged_pages = marker->view.salvaged_pages;
    progress->lost_pages = marker->window.lost_pages;
    progress->first_lost = marker->window.first_lost;
    return !marker->work.has_failed;
}
