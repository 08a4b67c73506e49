/* Builds the disk marker's tables, from the view's tables or from a save, and saves them. */
#include "lib/persist/collect/disk_scan.h"

static size_t pending_bytes(size_t slices) {
    return ph_round_up(slices, PH_WORD_BITS) / 8;
}

/* Each part of the mark state starts on a page of its own. */
static size_t after(size_t start, size_t bytes) {
    return start + ph_round_up(bytes, PH_PAGE);
}

static struct ph_mark_state_layout lay_out(const struct ph_disk_progress *progress) {
    struct ph_mark_state_layout at = {.roots = after(0, sizeof *progress)};
    at.pending = after(at.roots, progress->roots * sizeof(struct ph_root_usage));
    at.slice_entries = after(at.pending, pending_bytes(progress->slices));
    at.checksums = after(at.slice_entries, progress->slices * sizeof(struct ph_slice_entry));
    at.marks = after(at.checksums, progress->slices * PH_UNIT_PAGES * sizeof(uint64_t));
    at.held = after(at.marks, progress->words * sizeof(struct ph_disk_marks));
    at.peers = after(at.held, progress->held_by ? progress->words * sizeof(uint64_t) : 0);
    at.remote = after(at.peers, progress->peers * sizeof(struct ph_heap_range));
    at.end = after(at.remote, (size_t)progress->remote_pages * PH_PAGE);
    return at;
}

static bool reserve_tables(struct ph_disk_marker *marker) {
    return (ph_vector_reserve(&marker->entries, marker->view.slices + 2) &&
            ph_vector_reserve(&marker->roots, marker->progress.roots)) ||
           ph_error_no_memory(marker->view.error);
}

/* Gives a run its entries and bitmap words. `words` starts at 1: free slices share a zero word. */
static bool add_run(struct ph_disk_marker *marker, size_t first, struct ph_slice_entry run,
                    uint64_t *words) {
    if (!ph_entry_starts_run(run))
        return true;
    if (!first || !ph_entry_is_valid(run) || first + run.length > marker->view.slices ||
        marker->entries.items[first].words)
        return ph_error_invalid_run(marker->view.error, marker->view.base + ph_slice_bytes(first));
    struct ph_mark_entry entry =
        ph_mark_entry_for((ph_slice)first, run.kind,
                          run.use == PH_SLICE_SPAN ? ph_class_of(run.size) : 0, run.offset);
    entry.word = (uint32_t)*words;
    *words += entry.words;
    for (size_t slice = first; slice < first + run.length; slice++)
        marker->entries.items[slice] = entry;
    return *words <= UINT32_MAX ||
           PH_FAIL(marker->view.error, EFBIG, "the heap has too many blocks to be collected");
}

static bool load_entries(struct ph_disk_marker *marker) {
    struct ph_slice_entry *entries = marker->group.entries;
    for (size_t slice = 0; slice < ph_round_down(marker->view.slices, PH_GROUP_SLICES); slice++) {
        const size_t index = slice % PH_GROUP_SLICES;
        if ((!index && !ph_view_entries(&marker->view, slice / PH_GROUP_SLICES, entries)) ||
            !add_run(marker, slice, entries[index], &marker->progress.words))
            return false;
    }
    return true;
}

static void load_run(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                     struct ph_slice_entry run, const uint64_t *live) {
    for (size_t word = 0; word < ph_min(entry->words, PH_SPAN_WORDS); word++)
        *ph_disk_edit_marks(marker, entry, word * PH_WORD_BITS) =
            (struct ph_disk_marks){.unreached = live[word]};
    struct ph_class_usage *total = ph_disk_class(marker, entry);
    const size_t blocks = entry->size ? run.live : 1;
    ph_total_add(&total->used, blocks, ph_entry_block_size(run));
    ph_total_add(&marker->progress.used, blocks, ph_entry_block_size(run));
    total->run_bytes += ph_slice_bytes(run.length);
}

static bool load_group(struct ph_disk_marker *marker, size_t group) {
    struct ph_group *contents = &marker->group;
    uint64_t checksums[PH_GROUP_DATA_PAGES];
    ph_view_lock_commits(&marker->view);
    const bool is_read = ph_view_group(&marker->view, group, contents) &&
                         ph_view_checksums(&marker->view, group, checksums);
    ph_view_unlock_commits(&marker->view);
    if (!is_read)
        return false;
    ph_mark_state_store(&marker->state, marker->layout.checksums + group * sizeof checksums,
                        checksums, sizeof checksums);
    ph_mark_state_store(&marker->state,
                        marker->layout.slice_entries + group * sizeof contents->entries,
                        contents->entries, sizeof contents->entries);
    for (size_t index = 0; index < PH_GROUP_SLICES; index++) {
        const struct ph_mark_entry *entry = ph_disk_run(marker, group * PH_GROUP_SLICES + index);
        if (entry)
            load_run(marker, entry, contents->entries[index], contents->live[index]);
    }
    return !marker->state.has_failed;
}

/*
 * Holds every block that the program's pointers can mean. A member gives an address only to within
 * PH_MIN_ALIGNMENT bytes, and a compiler may keep just a pointer to a block's end.
 */
static void load_held(struct ph_disk_marker *marker, const struct ph_bitset *held) {
    PH_FOR_EACH_MEMBER (number, held) {
        ph_disk_scan_hold(marker, number * PH_MIN_ALIGNMENT - 1);
        ph_disk_scan_hold(marker, number * PH_MIN_ALIGNMENT);
        ph_disk_scan_hold(marker, (number + 1) * PH_MIN_ALIGNMENT - 1);
    }
}

/*
 * Divides the memory that is left after the entries and the pager's checksums. The mark state gets
 * up to seven eighths, since a miss there also costs a write. The read cache gets the rest.
 */
static bool divide_budget(struct ph_disk_marker *marker, size_t bytes) {
    const size_t per_slice = sizeof(struct ph_mark_entry) + PH_UNIT_PAGES * sizeof(uint64_t);
    const size_t fixed = marker->view.slices * per_slice + marker->state.pages.bytes.mapping.size;
    bytes = ph_excess(bytes, fixed);
    const size_t for_state = ph_min(marker->layout.end, bytes - bytes / 8);
    return ph_mark_state_set_budget(&marker->state, for_state) &&
           ph_read_cache_start(&marker->cache, &marker->state, &marker->progress,
                               marker->layout.checksums, bytes - for_state) &&
           ph_disk_scan_start(marker);
}

static void take_peers(struct ph_disk_marker *marker, const struct ph_peers *peers) {
    memcpy(marker->remote.peers, peers->ranges, peers->count * sizeof *peers->ranges);
    marker->progress.peers = (uint32_t)peers->count;
    marker->progress.remote_pages = (uint32_t)ph_remote_set_pages(marker);
}

bool ph_disk_marker_start(struct ph_disk_marker *marker, size_t memory_bytes, unsigned rules,
                          uint64_t token, const struct ph_bitset *held,
                          const struct ph_peers *peers) {
    struct ph_disk_progress *progress = &marker->progress;
    ph_disk_marker_end(marker);
    if (!ph_view_roots(&marker->view, &marker->roots))
        return false;
    *progress = (struct ph_disk_progress){.snapshot = marker->view.as_of,
                                          .slices = marker->view.slices,
                                          .words = 1,
                                          .roots = ph_vector_count(&marker->roots),
                                          .rules = rules};
    if (held || rules & PH_RULE_PAST_END)
        progress->held_by = held ? PH_HELD_BY_PROGRAM : PH_HELD_PAST_END;
    if (peers)
        take_peers(marker, peers);
    if (!reserve_tables(marker) || !load_entries(marker))
        return false;
    marker->layout = lay_out(progress);
    if (!ph_mark_state_start(&marker->state, &marker->view, marker->layout.end / PH_PAGE, token) ||
        !divide_budget(marker, memory_bytes) || !ph_remote_set_start(marker))
        return false;
    ph_mark_state_store(&marker->state, marker->layout.peers, marker->remote.peers,
                        progress->peers * sizeof(struct ph_heap_range));
    for (size_t group = 0; group < marker->view.slices / PH_GROUP_SLICES; group++)
        if (!load_group(marker, group))
            return false;
    if (held)
        load_held(marker, held);
    return !marker->state.has_failed;
}

static bool reject_save(struct ph_disk_marker *marker) {
    return !marker->state.has_failed &&
           PH_DAMAGED(marker->view.error, "its collector's work makes no sense");
}

static bool load_progress(struct ph_disk_marker *marker) {
    struct ph_disk_progress *progress = &marker->progress;
    const size_t size = marker->state.header.pages * PH_PAGE;
    if (size < sizeof *progress)
        return reject_save(marker);
    ph_mark_state_load(&marker->state, 0, progress, sizeof *progress);
    marker->layout = lay_out(progress);
    return (progress->slices <= marker->view.slices && progress->slices % PH_GROUP_SLICES == 0 &&
            progress->words <= UINT32_MAX && progress->roots <= PH_MAX_ROOTS &&
            progress->roots_apart <= progress->roots && progress->stage <= PH_DISK_STAGE_DONE &&
            progress->peers <= PH_MAX_MEMBERS &&
            progress->orphan < ph_slice_bytes(progress->slices) && marker->layout.end == size) ||
           reject_save(marker);
}

/* Returns the bits that stand for real blocks, in the bitmap word that has block `index`. */
static uint64_t blocks_in_word(const struct ph_mark_entry *entry, size_t index) {
    const size_t blocks =
        entry->size ? ph_classes[ph_class_of(entry->size)].span_blocks : entry->words;
    return ph_bits_below(ph_excess(blocks, ph_round_down(index, PH_WORD_BITS)));
}

/* Checks that only real blocks have bits. For a free slice's entry, checks the zero word. */
static bool has_valid_marks(struct ph_disk_marker *marker, const struct ph_mark_entry *entry) {
    for (size_t word = 0; word < ph_max(entry->words, 1); word++) {
        const size_t index = word * PH_WORD_BITS;
        const struct ph_disk_marks *marks = ph_disk_marks(marker, entry, index);
        if ((marks->unreached | marks->grey) & ~blocks_in_word(entry, index))
            return false;
    }
    return true;
}

static bool has_valid_bitmaps(struct ph_disk_marker *marker) {
    const size_t orphan = marker->progress.orphan;
    const struct ph_mark_entry *entry = ph_disk_entry_at(marker, orphan);
    const size_t index = ph_mark_entry_index(entry, orphan);
    bool is_valid = (!orphan || blocks_in_word(entry, index) & ph_bit(index)) &&
                    has_valid_marks(marker, &(struct ph_mark_entry){0});
    for (size_t slice = 0; is_valid && slice < marker->progress.slices; slice++)
        is_valid =
            !ph_disk_run(marker, slice) || has_valid_marks(marker, ph_disk_run(marker, slice));
    return is_valid && !marker->state.has_failed;
}

bool ph_disk_marker_resume(struct ph_disk_marker *marker, struct ph_mark_state_header header,
                           size_t memory_bytes) {
    const struct ph_disk_progress *progress = &marker->progress;
    struct ph_mark_state *state = &marker->state;
    ph_disk_marker_end(marker);
    if (!ph_mark_state_resume(state, &marker->view, header) ||
        !ph_mark_state_set_budget(state, 0) || !load_progress(marker))
        return false;
    marker->view.as_of = progress->snapshot;
    marker->view.slices = progress->slices;
    marker->view.salvaged_pages = progress->salvaged_pages;
    marker->credited = progress->reached;
    if (!reserve_tables(marker) || !divide_budget(marker, memory_bytes))
        return false;
    ph_mark_state_load(state, marker->layout.roots, marker->roots.items,
                       progress->roots * sizeof(struct ph_root_usage));
    ph_mark_state_load(state, marker->layout.peers, marker->remote.peers,
                       progress->peers * sizeof(struct ph_heap_range));
    if (!ph_remote_set_start(marker))
        return false;
    uint64_t words = 1;
    for (size_t slice = 0; slice < progress->slices; slice++) {
        const uint8_t *pending = ph_mark_state_at(state, marker->layout.pending + slice / 8);
        if (*pending >> slice % 8 & 1)
            ph_disk_scan_push_slice(marker, slice);
        if (!add_run(marker, slice, ph_disk_slice(marker, slice), &words))
            return false;
    }
    return (words == progress->words && has_valid_bitmaps(marker)) || reject_save(marker);
}

bool ph_disk_marker_save(struct ph_disk_marker *marker) {
    const struct ph_disk_progress *progress = &marker->progress;
    struct ph_mark_state *state = &marker->state;
    ph_disk_scan_flush_stack(marker);
    ph_mark_state_store(state, 0, progress, sizeof *progress);
    ph_mark_state_store(state, marker->layout.roots, marker->roots.items,
                        progress->roots * sizeof(struct ph_root_usage));
    ph_mark_state_store(state, marker->layout.pending, marker->pending.mapping.data,
                        pending_bytes(progress->slices));
    return ph_mark_state_save(state);
}

void ph_disk_marker_shrink(struct ph_disk_marker *marker) {
    ph_mark_state_end(&marker->state);
    ph_read_cache_end(&marker->cache);
    ph_bitset_drop(&marker->pending);
    ph_bitset_drop(&marker->remote.unsent);
    ph_vector_free(&marker->entries);
    ph_vector_free(&marker->stack);
}

void ph_disk_marker_end(struct ph_disk_marker *marker) {
    ph_disk_marker_shrink(marker);
    ph_vector_free(&marker->roots);
    marker->credited = (struct ph_block_total){0};
}
