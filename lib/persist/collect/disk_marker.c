/* The disk marker's stages. A stage advances only when every queued block has been scanned. */
#include "lib/persist/collect/disk_scan.h"

enum {
    /* The effort of looking at one word of a bitmap. */
    EFFORT_PER_WORD = 16,
    /* Marking root by root rereads shared pages. After this many heaps, the rest go together. */
    MAX_HEAP_READS = 2,
};

static void enter(struct ph_disk_marker *marker, enum ph_disk_stage stage) {
    marker->progress.stage = stage;
    marker->progress.next = 0;
}

static void end_marking(struct ph_disk_marker *marker) {
    marker->is_idle = marker->awaits_peers;
    if (!marker->is_idle)
        enter(marker, PH_DISK_STAGE_COUNT);
}

/* Adds the newly reached blocks to the total of whatever led to them. Orphans do not count. */
static void credit_reached(struct ph_disk_marker *marker) {
    struct ph_disk_progress *progress = &marker->progress;
    if (progress->stage >= PH_DISK_STAGE_COUNT) {
        progress->reached = marker->credited;
        return;
    }
    struct ph_block_total *total = progress->stage == PH_DISK_STAGE_HELD ? &progress->held
                                   : progress->next && progress->next == progress->roots_apart
                                       ? &marker->roots.items[progress->next - 1].reached
                                       : &progress->other_roots;
    total->blocks += progress->reached.blocks - marker->credited.blocks;
    total->bytes += progress->reached.bytes - marker->credited.bytes;
    marker->credited = progress->reached;
}

static void follow_next_root(struct ph_disk_marker *marker) {
    struct ph_disk_progress *progress = &marker->progress;
    if (progress->next >= progress->roots) {
        if (progress->held_by)
            enter(marker, PH_DISK_STAGE_HELD);
        else
            end_marking(marker);
        return;
    }
    const bool is_apart = progress->next + 1 == progress->roots ||
                          progress->read_bytes <= MAX_HEAP_READS * marker->filter.extent;
    progress->roots_apart += is_apart;
    do {
        const size_t offset =
            marker->roots.items[progress->next++].root.address - marker->view.base;
        if (offset < marker->filter.extent)
            ph_disk_scan_mark(marker, offset);
    } while (!is_apart && progress->next < progress->roots);
}

static void count_unreached(struct ph_disk_marker *marker, const struct ph_mark_entry *entry) {
    size_t blocks = 0;
    for (size_t word = 0; word < entry->words; word++)
        blocks += ph_count_bits(ph_disk_marks(marker, entry, word * PH_WORD_BITS)->unreached);
    const size_t size = ph_disk_block_size(marker, entry);
    ph_total_add(&ph_disk_class(marker, entry)->unreached, blocks, size);
    ph_total_add(&marker->progress.unreached, blocks, size);
}

/* Visits more runs, until the effort reaches `until`. Returns false if none was left. */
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

/* Queues the next orphan in one bitmap word. It stays unreached unless a later one leads to it. */
static void follow_next_orphan(struct ph_disk_marker *marker) {
    struct ph_disk_progress *progress = &marker->progress;
    /* A cycle may have led back to the orphan that was marked from, but it must stay unreached. */
    if (progress->orphan) {
        const struct ph_mark_entry *last = ph_disk_entry_at(marker, progress->orphan);
        const size_t index = ph_mark_entry_index(last, progress->orphan);
        ph_disk_edit_marks(marker, last, index)->unreached |= ph_bit(index);
        progress->orphan = 0;
    }
    if (progress->next >= marker->filter.extent) {
        enter(marker, PH_DISK_STAGE_DONE);
        return;
    }
    const size_t slice = progress->next >> PH_SLICE_SHIFT;
    const struct ph_mark_entry *entry = &marker->entries.items[slice];
    size_t index = ph_mark_entry_index(entry, progress->next);
    const bool has_blocks = entry->size || ph_disk_run(marker, slice);
    const uint64_t orphans =
        has_blocks ? ph_disk_marks(marker, entry, index)->unreached & ~(ph_bit(index) - 1) : 0;
    marker->effort += EFFORT_PER_WORD;
    index =
        ph_round_down(index, PH_WORD_BITS) + (orphans ? ph_lowest_bit(orphans) : PH_WORD_BITS - 1);
    if (orphans) {
        progress->orphan = ph_mark_entry_offset(entry, index);
        ph_disk_scan_push_block(marker, entry, index);
    }
    const size_t first = ph_mark_entry_first(entry);
    progress->next = entry->size
                         ? ph_min(ph_mark_entry_offset(entry, index + 1),
                                  ph_slice_bytes(first + ph_disk_slice(marker, first).length))
                         : ph_slice_bytes(slice + 1);
}

static void advance(struct ph_disk_marker *marker, size_t until) {
    switch (marker->progress.stage) {
    case PH_DISK_STAGE_ROOTS:
        follow_next_root(marker);
        break;
    case PH_DISK_STAGE_HELD:
        if (!visit_runs(marker, until, ph_disk_scan_mark_held))
            end_marking(marker);
        break;
    case PH_DISK_STAGE_COUNT:
        if (!visit_runs(marker, until, count_unreached))
            enter(marker, marker->progress.lost_pages ? PH_DISK_STAGE_ORPHANS : PH_DISK_STAGE_DONE);
        break;
    default:
        follow_next_orphan(marker);
    }
}

bool ph_disk_marker_step(struct ph_disk_marker *marker, size_t effort) {
    const size_t until = marker->effort + effort;
    marker->is_idle = false;
    while (!ph_disk_marker_is_done(marker) && !marker->is_idle && !marker->state.has_failed &&
           ph_disk_scan_drain(marker, until)) {
        credit_reached(marker);
        advance(marker, until);
    }
    credit_reached(marker);
    marker->progress.salvaged_pages = marker->view.salvaged_pages;
    return !marker->state.has_failed;
}
