/* Describes in the file's tables each run that has changed. A span with no live block is free. */
#include "lib/heap/span/arena.h"
#include "lib/heap/span/span.h"
#include "lib/heap/span/walk.h"
#include "lib/heap/thread/cached_blocks.h"
#include "lib/persist/heap/tables.h"

static struct ph_slice_entry describe(const struct ph_space *space, ph_slice slice) {
    const size_t tag = ph_tag(space, slice);
    if (tag != PH_TAG_LARGE && !ph_is_span(tag))
        return (struct ph_slice_entry){0};
    const ph_slice first = ph_run_first(space, slice);
    const struct ph_run_info *run = ph_run_info(space, first);
    const ph_slice length = ph_run_length(space, first);
    if (tag != PH_TAG_LARGE && !run->used)
        return (struct ph_slice_entry){0};
    if (slice != first)
        return (struct ph_slice_entry){.use = PH_SLICE_BODY, .length = slice - first};
    const uint8_t kind = (uint8_t)ph_stored_kind(run->kind);
    if (tag == PH_TAG_LARGE)
        return (struct ph_slice_entry){PH_SLICE_LARGE, kind, run->offset, length, 0, 0};
    return (struct ph_slice_entry){PH_SLICE_SPAN, kind, 0, length, ph_span_class(run)->size,
                                   run->used};
}

static size_t length_of(struct ph_slice_entry entry) {
    return ph_entry_starts_run(entry) ? entry.length : 1;
}

static bool save_bitmap(struct ph_persistent *heap, ph_slice slice, struct ph_slice_entry entry,
                        size_t lines) {
    uint64_t words[PH_SPAN_WORDS] = {0};
    if (entry.use == PH_SLICE_SPAN)
        ph_walk_bitmap(heap->space, ph_run_info(heap->space, slice), words);
    for (size_t line = 0; line < lines; line++)
        if (!ph_page_cache_write(&heap->tables, ph_line_offset(slice, line),
                                 words + line * PH_GROUP_LINE_WORDS, PH_GROUP_LINE_SIZE))
            return false;
    return true;
}

/* Makes freed pages pending. A commit makes them absent, so that the file gets holes there. */
static void note_freed_pages(struct ph_persistent *heap, size_t slice, struct ph_slice_entry old,
                             struct ph_slice_entry entry) {
    const bool is_freed = entry.use == PH_SLICE_FREE && old.use != PH_SLICE_FREE;
    const bool is_thinned =
        entry.use == PH_SLICE_SPAN && (entry.live < old.live || entry.size != old.size);
    const size_t end = is_freed || is_thinned ? (slice + length_of(entry)) * PH_UNIT_PAGES : 0;
    for (size_t index = slice * PH_UNIT_PAGES; index < end; index++)
        if (!ph_page_is_in_use(heap, index))
            ph_bitset_insert(&heap->pending, index);
}

/* Updates a slice's entry and bitmap, and moves `end` past its old run and its new one. */
static bool save_slice(struct ph_persistent *heap, ph_slice slice, size_t *end) {
    struct ph_slice_entry old;
    if (!ph_tables_read_entry(heap, slice, &old))
        return false;
    const struct ph_slice_entry entry = describe(heap->space, slice);
    *end = ph_max(*end, slice + ph_max(length_of(old), length_of(entry)));
    note_freed_pages(heap, slice, old, entry);
    ph_bitset_insert(&heap->changed_slices, slice);
    const size_t lines = ph_max(ph_entry_lines(old), ph_entry_lines(entry));
    return (!lines || save_bitmap(heap, slice, entry, lines)) &&
           ph_page_cache_write(&heap->tables, ph_entry_offset(slice), &entry, sizeof entry);
}

/* As in memory, a span counts as having room once a quarter of it is free. */
static bool save_fullness(struct ph_persistent *heap, size_t group) {
    const struct ph_slice_entry *entries =
        ph_page_cache_read(&heap->tables, ph_group_offset(group * PH_GROUP_SLICES));
    unsigned full = 1;
    for (size_t index = !group; entries && index < PH_GROUP_SLICES; index++)
        if (entries[index].use == PH_SLICE_FREE ||
            (entries[index].use == PH_SLICE_SPAN &&
             entries[index].live <= ph_entry_blocks(entries[index]) * 3 / 4))
            full = 0;
    const uint8_t *old = entries ? ph_page_cache_read(&heap->tables, ph_full_offset(group)) : NULL;
    if (!old)
        return false;
    const uint8_t byte = (uint8_t)((*old & ~(1U << group % 8)) | full << group % 8);
    return ph_page_cache_write(&heap->tables, ph_full_offset(group), &byte, 1);
}

static bool take_flag(atomic_bool *flag) {
    if (!atomic_load_explicit(flag, memory_order_relaxed))
        return false;
    atomic_store_explicit(flag, false, memory_order_relaxed);
    return true;
}

static bool save_runs(struct ph_persistent *heap) {
    const struct ph_space *space = heap->space;
    size_t end = 0; /* the slices up to here need saving */
    for (size_t first = 0; first < ph_slice_count(space); first += PH_GROUP_SLICES) {
        if (!take_flag(&ph_metadata_block(space, first)->runs->any_changed) && first >= end)
            continue;
        for (size_t slice = first; slice < first + PH_GROUP_SLICES; slice++)
            if ((take_flag(&ph_run_info(space, slice)->changed) || slice < end) &&
                ph_tag(space, slice) != PH_TAG_UNKNOWN && !save_slice(heap, (ph_slice)slice, &end))
                return ph_persistent_poison(heap);
        if (!save_fullness(heap, first / PH_GROUP_SLICES))
            return ph_persistent_poison(heap);
    }
    return true;
}

/* Marks the span changed too. Caches record no changes, so the next commit must save it again. */
static bool set_used(const struct ph_space *space, const void *block, bool used) {
    const ph_slice first = ph_run_first(space, ph_slice_of(space, block));
    struct ph_run_info *span = ph_run_info(space, first);
    const size_t index = ph_class_block_at(ph_span_class(span), ph_offset_in_span(space, block));
    uint64_t *word = ph_used_word(space, first, index / PH_WORD_BITS);
    if (!(*word & ph_bit(index)) != used)
        return false;
    *word ^= ph_bit(index);
    span->used = (uint16_t)(used ? span->used + 1 : span->used - 1);
    ph_note_change(space, span, first);
    return true;
}

static bool mark_free(struct ph_persistent *heap, const void *block) {
    /* The bin of a thread that is running can name a live block for a moment (cached_blocks.h). */
    if (!ph_is_span(ph_tag_at(heap->space, block)) || ph_is_live(heap->space, block) ||
        !set_used(heap->space, block, false) || ph_vector_append(&heap->cached_blocks, &block, 1))
        return true;
    set_used(heap->space, block, true);
    return ph_error_no_memory(&heap->pager.error);
}

static bool mark_cached_free(struct ph_persistent *heap) {
    ph_remote_drain_all(heap->space);
    ph_vector_clear(&heap->cached_blocks);
    /* A block in mid-push or mid-pop may be missed, and is then live in this commit. */
    const void *block;
    for (struct ph_cached_bin bin = {0}; ph_next_cached_bin(heap->space, &bin);)
        while ((block = ph_next_cached_block(&bin)))
            if (!mark_free(heap, block))
                return false;
    return true;
}

bool ph_tables_update_and_choose_pages(struct ph_persistent *heap, size_t *chosen_bytes) {
    PH_ASSERT(ph_skips_locking);
    const bool saved = mark_cached_free(heap) && save_runs(heap);
    ph_bitset_clear(&heap->chosen);
    *chosen_bytes = 0;
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        if (saved && ph_page_is_in_use(heap, index)) {
            ph_bitset_insert(&heap->chosen, index);
            *chosen_bytes += PH_PAGE;
        }
    }
    PH_FOR_EACH_ITEM (block, &heap->cached_blocks)
        set_used(heap->space, *block, true);
    return saved;
}

uint64_t ph_caches_digest(const struct ph_persistent *heap) {
    uint64_t hash = 0;
    const void *block;
    for (struct ph_cached_bin bin = {0}; ph_next_cached_bin(heap->space, &bin);)
        while ((block = ph_next_cached_block(&bin)))
            hash = ((hash ^ hash >> 32) + (uintptr_t)block) * UINT64_C(0x9e3779b97f4a7c15);
    return hash;
}

bool ph_page_is_in_use(const struct ph_persistent *heap, size_t index) {
    const struct ph_space *space = heap->space;
    const ph_slice slice = (ph_slice)(index / PH_UNIT_PAGES);
    const size_t tag = ph_tag(space, slice);
    if (!ph_is_span(tag))
        return tag == PH_TAG_LARGE || tag == PH_TAG_UNKNOWN;
    const ph_slice first = ph_run_first(space, slice);
    const size_t offset = index * PH_PAGE - ph_slice_bytes(first);
    return ph_span_is_used_within(space, ph_run_info(space, first), offset, offset + PH_PAGE);
}
