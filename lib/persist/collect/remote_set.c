#include "lib/persist/collect/disk_scan.h"

enum { UNIT = PH_MIN_ALIGNMENT, BITS_PER_UNIT = 2 };
_Static_assert(PH_REFERENCES_SPAN == PH_WORD_BITS / BITS_PER_UNIT * UNIT, "the bits fill a word");

/* The last word is for a pointer just past the heap's end. */
static size_t words_of(struct ph_heap_range peer) {
    return ph_slice_bytes(peer.slices) / PH_REFERENCES_SPAN + 1;
}

static size_t total_words(const struct ph_disk_marker *marker) {
    size_t words = 0;
    for (size_t index = 0; index < marker->progress.peers; index++)
        words += words_of(marker->remote.peers[index]);
    return words;
}

size_t ph_remote_set_pages(const struct ph_disk_marker *marker) {
    return ph_round_up(total_words(marker) * sizeof(uint64_t), PH_PAGE) / PH_PAGE;
}

static size_t word_offset(const struct ph_disk_marker *marker, size_t word) {
    return marker->layout.remote + word * sizeof(uint64_t);
}

static uint64_t word_at(struct ph_disk_marker *marker, size_t word) {
    return *(const uint64_t *)ph_mark_state_at(&marker->state, word_offset(marker, word));
}

static void note_unsent(struct ph_remote_set *set, size_t word) {
    set->unsent_count += !ph_bitset_has(&set->unsent, word);
    ph_bitset_insert(&set->unsent, word);
}

bool ph_remote_set_start(struct ph_disk_marker *marker) {
    struct ph_remote_set *set = &marker->remote;
    const struct ph_disk_progress *progress = &marker->progress;
    uintptr_t from = UINTPTR_MAX, to = 0;
    const size_t words = total_words(marker);
    set->unsent_count = 0;
    for (const struct ph_heap_range *peer = set->peers; peer < set->peers + progress->peers;
         peer++) {
        if (!ph_is_valid_range(*peer))
            return PH_DAMAGED(marker->view.error, "the address of a peer makes no sense");
        from = ph_min(from, peer->address);
        to = ph_max(to, ph_range_end(*peer));
    }
    if (ph_remote_set_pages(marker) != progress->remote_pages)
        return PH_DAMAGED(marker->view.error, "the lengths of its peers make no sense");
    if (!words)
        return true;
    if (!ph_bitset_reserve(&set->unsent, words))
        return ph_error_no_memory(marker->view.error);
    ph_filter_init(&set->filter, from, to - from + 1);
    for (size_t word = 0; marker->state.header.saves && word < words; word++)
        if (word_at(marker, word))
            note_unsent(set, word);
    return !marker->state.has_failed;
}

/* An address at which one heap ends and the next starts is added to both. */
static void add(struct ph_disk_marker *marker, uintptr_t address) {
    struct ph_remote_set *set = &marker->remote;
    size_t first = 0;
    for (size_t index = 0; index < marker->progress.peers; index++) {
        const struct ph_heap_range peer = set->peers[index];
        const size_t offset = address - peer.address, word = first + offset / PH_REFERENCES_SPAN;
        const uint64_t bit = ph_bit(offset / UNIT * BITS_PER_UNIT + (offset % UNIT != 0));
        first += words_of(peer);
        if (offset > ph_slice_bytes(peer.slices) || word_at(marker, word) & bit)
            continue;
        *(uint64_t *)ph_mark_state_edit(&marker->state, word_offset(marker, word)) |= bit;
        note_unsent(set, word);
    }
}

static void add_offsets(void *context, const size_t *offsets, size_t count) {
    struct ph_disk_marker *marker = context;
    for (size_t index = 0; index < count; index++)
        add(marker, marker->remote.filter.base + offsets[index]);
}

void ph_remote_set_scan(struct ph_disk_marker *marker, const char *bytes, size_t size) {
    const struct ph_pointer_filter *filter = &marker->remote.filter;
    if (!(marker->progress.rules & PH_RULE_ALIGNED)) {
        ph_filter_run(filter, bytes, size, add_offsets, marker);
        return;
    }
    for (size_t at = 0; at + sizeof(uintptr_t) <= size; at += sizeof(uintptr_t)) {
        const size_t offset = ph_filter_offset(filter, bytes + at);
        if (offset < filter->extent)
            add(marker, filter->base + offset);
    }
}

static uintptr_t address_of(const struct ph_remote_set *set, size_t word) {
    const struct ph_heap_range *peer = set->peers;
    for (; word >= words_of(*peer); peer++)
        word -= words_of(*peer);
    return peer->address + word * PH_REFERENCES_SPAN;
}

bool ph_remote_set_take(struct ph_disk_marker *marker, struct ph_references *references,
                        size_t limit, size_t *count) {
    struct ph_remote_set *set = &marker->remote;
    *count = ph_min(limit, set->unsent_count);
    for (size_t index = 0, word = 0; index < *count; index++) {
        word = ph_bitset_next(&set->unsent, word);
        ph_bitset_remove(&set->unsent, word);
        references[index] = (struct ph_references){address_of(set, word), word_at(marker, word)};
    }
    if (!(set->unsent_count -= *count))
        ph_bitset_clear(&set->unsent);
    return !marker->state.has_failed;
}

bool ph_remote_set_mark(struct ph_disk_marker *marker, struct ph_references references) {
    if (marker->progress.stage >= PH_DISK_STAGE_COUNT)
        return true;
    PH_FOR_EACH_BIT (bit, references.bits) {
        const size_t offset = references.address - marker->view.base + bit / BITS_PER_UNIT * UNIT +
                              bit % BITS_PER_UNIT * (UNIT - 1);
        if (offset < marker->filter.extent)
            ph_disk_scan_mark(marker, offset);
    }
    marker->is_idle = false;
    return !marker->state.has_failed;
}
