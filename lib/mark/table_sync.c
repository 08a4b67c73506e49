#include "lib/mark/table_sync.h"

#include "lib/heap/sites.h"
#include "lib/heap/span/walk.h"
#include "lib/heap/thread/cached_blocks.h"
#include "lib/mark/ranges.h"

#include <string.h>

enum { ARRAYS = 5, BITMAPS = 3 };

/* Reading the sites of this many blocks takes about as long as syncing a run. */
enum { SITES_PER_RUN = 128 };

struct part {
    struct ph_metadata_mapping *mapping;
    size_t unit;
};

/* Returns a part of the table: first the arrays, which have a unit for each slice, then bitmaps. */
static struct part part_of(struct ph_mark_table *table, size_t index) {
    const struct part parts[ARRAYS + BITMAPS] = {
        {&table->entries, sizeof(struct ph_mark_entry)},
        {&table->heads, sizeof(struct ph_mark_head)},
        {&table->track_modes, sizeof(uint8_t)},
        {&table->protections, sizeof(struct ph_protection)},
        {&table->cards, PH_CARD_SETS * sizeof(uint64_t)},
        {&table->known, sizeof(uint64_t)},
        {&table->unreached, sizeof(uint64_t)},
        {&table->grey, sizeof(uint64_t)},
    };
    return parts[index];
}

size_t ph_mark_table_max_words(const struct ph_space *space) {
    const size_t large = ph_load(&space->large_slices);
    return 1 + large + ph_excess(ph_load(&space->taken_slices), large) * PH_MAX_RUN_WORDS;
}

/* Returns the most units that a part needs. The marker reads one entry past the last slice. */
static size_t max_units(const struct ph_space *space, size_t index) {
    return index < ARRAYS ? ph_slice_count(space) + 1 : ph_mark_table_max_words(space);
}

static bool reserve(struct ph_mark_table *table, size_t from, size_t to, size_t units) {
    for (size_t index = from; index < to; index++)
        if (!ph_metadata_grow(part_of(table, index).mapping, units * part_of(table, index).unit))
            return false;
    return true;
}

size_t ph_mark_table_shortfall(const struct ph_mark_table *table, const struct ph_space *space) {
    size_t shortfall = 0;
    for (size_t index = 0; index < ARRAYS + BITMAPS; index++) {
        const struct part part = part_of((struct ph_mark_table *)table, index);
        const size_t needed = max_units(space, index) * part.unit;
        /* A metadata mapping grows by half at least. */
        shortfall += ph_excess(needed + needed / 2, part.mapping->size);
    }
    return shortfall;
}

void ph_mark_table_clear(struct ph_mark_table *table, struct ph_space *space, unsigned traced_kinds,
                         bool is_incremental) {
    /* An abandoned marking leaves grey bits, and an incremental one even with an empty queue. */
    if (table->queue || table->is_incremental)
        ph_metadata_unmap(&table->grey);
    for (size_t index = 0; index < ARRAYS + BITMAPS; index++) {
        const struct part part = part_of(table, index);
        /* Unmaps a part that is far too large, or the pages of a past peak would stay for good. */
        if (part.mapping->size > 4 * max_units(space, index) * part.unit + PH_MIB)
            ph_metadata_unmap(part.mapping);
        else if (index < ARRAYS && table->slices)
            memset(part.mapping->data, 0, table->slices * part.unit);
    }
    memset(table->free_words, 0, sizeof table->free_words);
    for (size_t set = 0; set < PH_CARD_SETS; set++)
        table->has_cards[set] = false;
    table->keeps_weak_targets = false;
    table->space = space;
    table->traced_kinds = traced_kinds;
    table->is_incremental = is_incremental;
    table->slices = table->synced_slices = table->pointer_free_bytes = table->queue = 0;
    table->words = 1;
}

/* Allocates the same words in each bitmap. Returns the first, or 0 if memory has run out. */
static uint32_t allocate_words(struct ph_mark_table *table, size_t count) {
    size_t word = table->free_words[count];
    if (word) {
        table->free_words[count] = (uint32_t)((uint64_t *)table->known.data)[word];
        return (uint32_t)word;
    }
    word = table->words;
    const size_t end = word + count;
    if (end > UINT32_MAX || !reserve(table, ARRAYS, ARRAYS + BITMAPS, end))
        return 0;
    table->words = end;
    return (uint32_t)word;
}

static size_t pointer_free_bytes_in(const struct ph_mark_table *table,
                                    const struct ph_mark_entry *entry) {
    const size_t unit = entry->size ? entry->size : PH_SLICE_SIZE;
    return !ph_kinds[entry->kind].is_scanned
               ? unit * ph_mark_head(table, ph_mark_entry_first(entry))->count
               : 0;
}

/* Erases the run that has a slice. A large block may have shrunk, and loses only its end. */
static void erase_from(struct ph_mark_table *table, size_t slice) {
    const struct ph_mark_entry entry = *ph_mark_entry(table, slice);
    if (!entry.words)
        return;
    const ph_slice first = ph_mark_entry_first(&entry);
    slice = entry.size ? first : slice;
    table->pointer_free_bytes -= pointer_free_bytes_in(table, &entry);
    if (slice > first) {
        ph_mark_head(table, first)->count = (uint32_t)(slice - first);
        table->pointer_free_bytes += pointer_free_bytes_in(table, &entry);
    } else {
        if (ph_mark_head(table, slice)->next)
            memset(ph_mark_words(&table->grey, &entry), 0, entry.words * sizeof(uint64_t));
        *ph_mark_words(&table->known, &entry) = table->free_words[entry.words];
        table->free_words[entry.words] = entry.word;
    }
    for (; ph_mark_entry(table, slice)->word == entry.word; slice++) {
        *ph_mark_entry(table, slice) = (struct ph_mark_entry){0};
        ph_set_track_mode(table, ph_slice_bytes(slice), 1, PH_TRACK_NONE);
    }
}

/* Makes a run's new blocks unreached, or grey if they are roots. `known` is NULL if all are new. */
static void colour(struct ph_mark_table *table, const struct ph_mark_entry *entry,
                   const uint64_t *known, const uint64_t *in_use) {
    const bool traced = table->traced_kinds >> entry->kind & 1;
    uint64_t *unreached = ph_mark_words(&table->unreached, entry);
    uint64_t *new = traced ? unreached : ph_mark_words(&table->grey, entry);
    uint64_t any_new = 0;
    if (!known)
        memset(unreached, 0, entry->words * sizeof *unreached);
    for (size_t word = 0; word < entry->words; word++) {
        const uint64_t fresh = known ? in_use[word] & ~known[word] : in_use[word];
        any_new |= fresh;
        if (traced || (entry->size && entry->has_pointers))
            new[word] = (new[word] & in_use[word]) | fresh;
    }
    if (!traced && any_new)
        ph_mark_table_enqueue(table, ph_mark_entry_first(entry));
}

static bool traces_by_site(const struct ph_mark_table *table, const struct ph_mark_entry *entry) {
    return table->traced_kinds & PH_TRACE_BY_SITE && entry->kind == PH_KIND_MANAGED_MALLOC;
}

/*
 * Turns grey the unreached blocks whose sites are not reclaimed. A block with no site is most
 * likely cached, and a root would keep its next user. So if `in_use` is given, such a block is
 * taken out of that and of the table, and its run is flagged for the next sync.
 */
static void keep_by_site(struct ph_mark_table *table, const struct ph_mark_entry *entry,
                         uint64_t *in_use) {
    const ph_slice first = ph_mark_entry_first(entry);
    const size_t shift = ph_mark_entry_shift(entry);
    uint64_t *unreached = ph_mark_words(&table->unreached, entry);
    uint64_t any_kept = 0, any_left_out = 0;
    for (size_t word = 0; word < entry->words; word++) {
        uint64_t kept = 0, left_out = 0;
        PH_FOR_EACH_BIT (bit, unreached[word]) {
            const char *block = ph_mark_entry_block(table, entry, word * PH_WORD_BITS + bit);
            const size_t site_entry = ph_entry_load(ph_site_entry_of(block, shift));
            kept |= (uint64_t)!ph_entry_is_reclaimed(site_entry) << bit;
            left_out |= (uint64_t)!site_entry << bit;
        }
        unreached[word] &= ~kept;
        if (in_use) {
            kept &= ~left_out;
            in_use[word] &= ~left_out;
            any_left_out |= left_out;
        }
        if (kept && entry->size)
            ph_mark_words(&table->grey, entry)[word] |= kept;
        any_kept |= kept;
    }
    if (any_kept)
        ph_mark_table_enqueue(table, first);
    if (any_left_out)
        ph_note_change(table->space, ph_run_info(table->space, first), first);
}

void ph_mark_table_unmark(struct ph_mark_table *table, const struct ph_mark_entry *entry) {
    colour(table, entry, NULL, ph_mark_words(&table->known, entry));
    if (traces_by_site(table, entry))
        keep_by_site(table, entry, NULL);
}

void ph_mark_table_forget_garbage(struct ph_mark_table *table, const struct ph_mark_entry *entry) {
    uint64_t *known = ph_mark_words(&table->known, entry);
    uint64_t *unreached = ph_mark_words(&table->unreached, entry);
    uint64_t any = 0;
    for (size_t word = 0; word < entry->words; word++) {
        any |= known[word] &= ~unreached[word];
        unreached[word] = 0;
    }
    if (!any)
        erase_from(table, ph_mark_entry_first(entry));
}

static void fill_entries(struct ph_mark_table *table, struct ph_run run,
                         const struct ph_mark_entry *entry, bool is_new) {
    const size_t end = run.first + run.length;
    for (size_t slice = run.first; slice < end; slice++) {
        if (ph_mark_entry(table, slice)->word == entry->word)
            continue;
        erase_from(table, slice);
        *ph_mark_entry(table, slice) = *entry;
        /* A large block has grown, and may have been scanned already. */
        if (!is_new && entry->has_pointers)
            ph_set_track_mode(table, ph_slice_bytes(slice), 1, PH_TRACK_SPARSE);
    }
    if (ph_mark_entry(table, end)->word == entry->word)
        erase_from(table, end);
}

static bool is_same_run(const struct ph_mark_entry *old, const struct ph_mark_entry *new) {
    return old->words && old->origin == new->origin && old->size == new->size &&
           old->kind == new->kind;
}

static bool sync_run(struct ph_mark_table *table, struct ph_run run) {
    const struct ph_run_info *info = ph_run_info(table->space, run.first);
    const struct ph_mark_entry *old = ph_mark_entry(table, run.first);
    struct ph_mark_entry entry =
        run.tag == PH_TAG_LARGE ? ph_mark_entry_for(run.first, info->kind, 0, info->offset)
                                : ph_mark_entry_for(run.first, info->kind, info->size_class, 0);
    if (table->traced_kinds & PH_TRACE_WITHOUT_MALLOC && !ph_kinds[entry.kind].is_from_gc_api &&
        !(table->traced_kinds >> entry.kind & 1))
        entry.has_pointers = false;
    const bool is_new = !is_same_run(old, &entry);
    if (is_new)
        erase_from(table, run.first);
    entry.word = is_new ? allocate_words(table, entry.words) : old->word;
    if (!entry.word)
        return false;
    fill_entries(table, run, &entry, is_new);
    table->pointer_free_bytes -= is_new ? 0 : pointer_free_bytes_in(table, &entry);
    ph_mark_head(table, run.first)->count = entry.size ? info->used : run.length;
    table->pointer_free_bytes += pointer_free_bytes_in(table, &entry);

    uint64_t in_use[PH_MAX_RUN_WORDS];
    in_use[entry.words - 1] = !entry.size;
    if (entry.size)
        ph_walk_bitmap(table->space, info, in_use);
    uint64_t *known = ph_mark_words(&table->known, &entry);
    colour(table, &entry, is_new ? NULL : known, in_use);
    if (traces_by_site(table, &entry))
        keep_by_site(table, &entry, table->is_stopped ? NULL : in_use);
    if (table->is_incremental)
        memcpy(known, in_use, entry.words * sizeof *known);
    return true;
}

/* Syncs the run that starts at a slice, or erases the one that used to start there. */
static bool sync_slice(struct ph_mark_table *table, ph_slice slice) {
    const struct ph_space *space = table->space;
    const size_t tag = ph_tag(space, slice);
    if (ph_is_taken(tag) && ph_run_first(space, slice) == slice &&
        (tag == PH_TAG_LARGE ? ph_holds_large_block(space, slice)
                             : ph_run_info(space, slice)->used))
        return sync_run(table, (struct ph_run){slice, ph_run_length(space, slice), tag});
    if (ph_mark_entry_first(ph_mark_entry(table, slice)) == slice)
        erase_from(table, slice);
    return true;
}

/* Tests and clears a flag, for an incremental table only: a forked child would copy its page. */
static bool has_changed(const struct ph_mark_table *table, atomic_bool *flag) {
    const bool changed = table->is_incremental && atomic_load_explicit(flag, memory_order_relaxed);
    if (changed)
        atomic_store_explicit(flag, false, memory_order_relaxed);
    if (changed && table->traced_kinds & PH_TRACE_BY_SITE)
        atomic_thread_fence(memory_order_seq_cst); /* pairs with the one in ph_site_tell */
    return changed;
}

/* Whether the metadata block for some slices exists. It may not if all of them are unknown. */
static bool has_metadata(const struct ph_space *space, size_t slice) {
    static const uint8_t unknown[PH_METADATA_SLICES];
    return memcmp(ph_tags(space) + slice, unknown, sizeof unknown) != 0;
}

bool ph_mark_table_sync(struct ph_mark_table *table, size_t *slice, size_t runs) {
    const struct ph_space *space = table->space;
    if (!reserve(table, 0, ARRAYS, max_units(space, 0)) ||
        !reserve(table, ARRAYS, ARRAYS + BITMAPS, max_units(space, ARRAYS)))
        return false;
    table->slices = ph_slice_count(space);
    for (size_t synced = 0; *slice < table->slices && synced < runs; *slice += PH_METADATA_SLICES) {
        if (!has_metadata(space, *slice)) {
            for (size_t index = 0; index < PH_METADATA_SLICES; index++)
                erase_from(table, *slice + index);
            continue;
        }
        const bool is_synced = *slice < table->synced_slices;
        struct ph_run_info *runs_info = ph_metadata_block(space, *slice)->runs;
        if (!has_changed(table, &runs_info->any_changed) && is_synced)
            continue;
        for (size_t index = 0; index < PH_METADATA_SLICES; index++) {
            if (!has_changed(table, &runs_info[index].changed) && is_synced)
                continue;
            if (!sync_slice(table, (ph_slice)(*slice + index)))
                return false;
            synced++;
            if (traces_by_site(table, ph_mark_entry(table, *slice + index)))
                synced += ph_mark_head(table, *slice + index)->count / SITES_PER_RUN;
        }
    }
    table->synced_slices = ph_max(table->synced_slices, *slice);
    return true;
}

bool ph_mark_table_sync_stopped(struct ph_mark_table *table) {
    table->is_stopped = true;
    const bool fits = ph_mark_table_sync(table, &(size_t){0}, SIZE_MAX);
    table->is_stopped = false;
    if (!fits)
        return false;
    const void *block;
    for (struct ph_cached_bin bin = {0}; ph_next_cached_bin(table->space, &bin);)
        while ((block = ph_next_cached_block(&bin)))
            ph_mark_table_erase_block(table, block);
    return true;
}

bool ph_mark_table_add_scanned(struct ph_mark_table *table, const void *block) {
    /* Any other table counts a block that it lacks as marked, and is never synced again. */
    if (!table->is_incremental)
        return true;
    const struct ph_run_info *span = ph_span_at(table->space, block);
    const struct ph_mark_entry wanted =
        ph_mark_entry_for(span->first, span->kind, span->size_class, 0);
    if ((span->first >= table->slices ||
         !is_same_run(ph_mark_entry(table, span->first), &wanted)) &&
        !ph_mark_table_sync_stopped(table))
        return false;
    const struct ph_mark_entry *entry = ph_mark_entry(table, span->first);
    const size_t offset = (uintptr_t)block - ph_base(table->space);
    const size_t index = ph_mark_entry_index(entry, offset);
    ph_mark_words(&table->known, entry)[index / PH_WORD_BITS] |= ph_bit(index);
    ph_set_unreached(table, block, false);
    ph_set_track_mode(table, offset, entry->size, PH_TRACK_DENSE);
    return true;
}
