/* Restores the runs that the file's tables describe, a group at a time, and checks every entry. */
#include "lib/base/options.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/thread/thread.h"
#include "lib/persist/heap/tables.h"

#include <string.h>

bool ph_tables_read_entry(struct ph_persistent *heap, size_t slice, struct ph_slice_entry *entry) {
    const struct ph_slice_entry *stored = ph_page_cache_read(&heap->tables, ph_entry_offset(slice));
    if (stored)
        *entry = *stored;
    return stored;
}

bool ph_error_invalid_run(struct ph_error *error, uintptr_t address) {
    return PH_DAMAGED(error, "its table of the blocks at %p makes no sense", (void *)address);
}

static bool fail_invalid(struct ph_persistent *heap, size_t slice) {
    return ph_error_invalid_run(&heap->pager.error, ph_base(heap->space) + ph_slice_bytes(slice));
}

static bool is_unclaimed(const struct ph_persistent *heap, size_t first, size_t length) {
    if (first + length > heap->stored_groups * PH_GROUP_SLICES)
        return false;
    for (size_t slice = first; slice < first + length; slice++)
        if (ph_tag(heap->space, slice) != PH_TAG_UNKNOWN)
            return false;
    return true;
}

/* Only the collector uses kinds, and it manages no persistent heap but the program's own. */
static enum ph_kind kind_of(const struct ph_persistent *heap, struct ph_slice_entry entry) {
    return ph_backs_malloc(heap) && ph_options.gc == PH_GC_COLLECT ? entry.kind : PH_KIND_MANUAL;
}

/* Other kinds occur only in the program's heap, which is restored while there is one thread. */
static struct ph_arena *arena_for(struct ph_persistent *heap, enum ph_kind kind) {
    static struct ph_arena *_Atomic arenas[PH_STORED_KINDS];
    if (kind == PH_KIND_MANUAL)
        return heap->backing.abandoned_arena;
    return ph_ensure_arena(&arenas[kind], heap->space, kind, &ph_abandoned_role);
}

bool ph_entry_is_valid(struct ph_slice_entry entry) {
    if (!entry.length || entry.kind >= PH_STORED_KINDS || entry.offset % PH_MIN_ALIGNMENT)
        return false;
    if (entry.use != PH_SLICE_SPAN)
        return entry.use == PH_SLICE_LARGE;
    const size_t size_class = entry.size <= PH_CLASS_MAX_SIZE ? ph_class_of(entry.size) : 0;
    return size_class && ph_classes[size_class].size == entry.size &&
           ph_classes[size_class].span_slices == entry.length;
}

bool ph_entry_matches_bitmap(struct ph_slice_entry entry, const uint64_t *words) {
    const size_t blocks = ph_entry_blocks(entry);
    size_t live = 0;
    for (size_t word = 0, count = ph_entry_lines(entry) * PH_GROUP_LINE_WORDS; word < count;
         word++) {
        if (words[word] & ~ph_bits_below(ph_excess(blocks, word * PH_WORD_BITS)))
            return false;
        live += ph_count_bits(words[word]);
    }
    return live && live == entry.live;
}

static bool restore_span(struct ph_persistent *heap, ph_slice first, struct ph_slice_entry entry) {
    uint64_t words[PH_SPAN_WORDS] = {0};
    for (size_t line = 0; line < ph_entry_lines(entry); line++) {
        const void *stored = ph_page_cache_read(&heap->tables, ph_line_offset(first, line));
        if (!stored)
            return false;
        memcpy(words + line * PH_GROUP_LINE_WORDS, stored, PH_GROUP_LINE_SIZE);
    }
    if (!ph_entry_matches_bitmap(entry, words))
        return fail_invalid(heap, first);
    struct ph_arena *abandoned_arena = arena_for(heap, kind_of(heap, entry));
    if (!abandoned_arena)
        return ph_error_no_memory(&heap->pager.error);
    ph_restore_span(abandoned_arena, first, ph_class_of(entry.size), words);
    return true;
}

static bool restore_slice(struct ph_persistent *heap, ph_slice slice) {
    struct ph_slice_entry entry;
    if (!ph_tables_read_entry(heap, slice, &entry))
        return false;
    if (entry.use == PH_SLICE_FREE)
        ph_restore_free(heap->space, slice, slice + 1);
    if (entry.use == PH_SLICE_FREE || entry.use == PH_SLICE_BODY)
        return true;
    if (!ph_entry_is_valid(entry) || !is_unclaimed(heap, slice, entry.length))
        return fail_invalid(heap, slice);
    if (entry.use == PH_SLICE_SPAN)
        return restore_span(heap, slice, entry);
    ph_restore_large(heap->space, slice, entry.length, entry.offset, kind_of(heap, entry));
    return true;
}

/* Restores the runs that start in a group. Slices with a known tag belong to an earlier run. */
static bool restore_group(struct ph_persistent *heap, size_t group) {
    if (ph_bitset_has(&heap->restored, group))
        return true;
    ph_bitset_insert(&heap->restored, group);
    const size_t first = group * PH_GROUP_SLICES;
    for (size_t slice = ph_max(first, 1); slice < first + PH_GROUP_SLICES; slice++)
        if (ph_tag(heap->space, slice) == PH_TAG_UNKNOWN && !restore_slice(heap, (ph_slice)slice))
            return false;
    return true;
}

static bool restore_run_of(struct ph_persistent *heap, size_t slice) {
    struct ph_slice_entry entry;
    if (!restore_group(heap, slice / PH_GROUP_SLICES) || !ph_tables_read_entry(heap, slice, &entry))
        return false;
    if (ph_tag(heap->space, slice) == PH_TAG_UNKNOWN && entry.length < slice &&
        !restore_group(heap, (slice - entry.length) / PH_GROUP_SLICES))
        return false;
    return ph_tag(heap->space, slice) != PH_TAG_UNKNOWN || fail_invalid(heap, slice);
}

void ph_tables_restore_at(const struct ph_backing *backing, ph_slice slice) {
    struct ph_persistent *heap = ph_persistent_of(backing);
    if (!slice || slice >= heap->stored_groups * PH_GROUP_SLICES)
        return;
    if (!ph_persistent_lock_pager(heap) || !restore_run_of(heap, slice))
        ph_persistent_poison(heap);
    ph_unlock(heap->pager.lock);
}

/* Advances `next_group` until it is neither restored nor full, or is at the end. */
static bool find_room(struct ph_persistent *heap) {
    for (size_t group; (group = heap->next_group) < heap->stored_groups; heap->next_group++) {
        const uint8_t *full = ph_page_cache_read(&heap->tables, ph_full_offset(group));
        if (!full)
            return false;
        if (!(*full >> group % 8 & 1) && !ph_bitset_has(&heap->restored, group))
            break;
    }
    return true;
}

bool ph_tables_restore_more(const struct ph_backing *backing) {
    struct ph_persistent *heap = ph_persistent_of(backing);
    if (heap->next_group == heap->stored_groups)
        return false;
    bool restored = ph_persistent_lock_pager(heap) && find_room(heap);
    const bool found = heap->next_group < heap->stored_groups;
    restored = restored && (!found || restore_group(heap, heap->next_group));
    if (!restored)
        ph_persistent_poison(heap);
    ph_unlock(heap->pager.lock);
    return found && restored;
}

bool ph_tables_restore_all(struct ph_persistent *heap) {
    for (size_t slice = 1; slice < heap->stored_groups * PH_GROUP_SLICES; slice++)
        if (ph_tag(heap->space, slice) == PH_TAG_UNKNOWN && !restore_run_of(heap, slice))
            return ph_persistent_poison(heap);
    heap->next_group = heap->stored_groups;
    return ph_persistent_is_healthy(heap);
}

bool ph_tables_forget_runs(struct ph_persistent *heap) {
    const size_t groups = ph_slice_count(heap->space) / PH_GROUP_SLICES;
    if (!ph_bitset_reserve(&heap->restored, groups))
        return ph_error_no_memory(&heap->pager.error);
    ph_forget_caches(heap->space);
    ph_space_forget_runs(heap->space);
    ph_bitset_clear(&heap->restored);
    heap->stored_groups = groups;
    heap->next_group = 0;
    return true;
}
