#include "lib/gc/sweep.h"

#include "lib/base/options.h"
#include "lib/gc/probation/probation.h"
#include "lib/heap/sample.h"
#include "lib/heap/span/flush.h"
#include "lib/heap/span/large.h"
#include "lib/mark/table_sync.h"
#include "lib/mark/workers.h"
#include "lib/os/core/memory.h"

#include <string.h>

/* Poisoned memory looks like neither text, nor a small number, nor an address. */
enum { POISON = 0xdb };

/* Unprotecting a slice costs about as much as sweeping this many. */
enum { UNPROTECT_COST = 8 };

/* Further into a large block, poison would mostly fault in pages that nobody has used. */
#define MAX_POISON (4 * PH_MIB)

/* Judging this many blocks takes about a tenth of a millisecond. */
enum { BLOCKS_PER_STEP = 16384 };

void (*ph_sweep_on_malloc_block)(const void *block);

static void report(const struct ph_mark_table *table, const struct ph_mark_entry *entry,
                   const uint64_t *garbage) {
    for (size_t word = 0; word < entry->words; word++)
        PH_FOR_EACH_BIT (bit, garbage[word])
            ph_sweep_on_malloc_block(ph_mark_entry_block(table, entry, word * PH_WORD_BITS + bit));
}

static void poison(const struct ph_mark_table *table, const struct ph_mark_entry *entry,
                   const uint64_t *garbage) {
    for (size_t word = 0; word < entry->words; word++)
        PH_FOR_EACH_BIT (bit, garbage[word])
            memset(ph_mark_entry_block(table, entry, word * PH_WORD_BITS + bit), POISON,
                   ph_min(ph_mark_entry_size(table, entry), MAX_POISON));
}

/* Removes any guard pages from each stretch of garbage, since its next user would fault on them. */
static void remove_guards(const struct ph_mark_table *table, const struct ph_mark_entry *entry,
                          const uint64_t *garbage) {
    const size_t size = ph_mark_entry_size(table, entry), page = ph_page_size();
    for (size_t word = 0; word < entry->words; word++) {
        for (uint64_t bits = garbage[word]; bits;) {
            const size_t first = ph_lowest_bit(bits);
            const uint64_t rest = bits & (bits + ph_bit(first));
            const uintptr_t from =
                (uintptr_t)ph_mark_entry_block(table, entry, word * PH_WORD_BITS + first);
            const uintptr_t to = ph_round_down(from + ph_count_bits(bits ^ rest) * size, page);
            if (ph_round_up(from, page) < to)
                ph_remove_guards((struct ph_range){ph_round_up(from, page), to});
            bits = rest;
        }
    }
}

/* Returns whether a run has garbage that is to be freed. */
static bool review_run(struct ph_sweep *sweep, const struct ph_mark_entry *entry) {
    struct ph_mark_table *table = sweep->table;
    const uint64_t *garbage = ph_mark_words(&table->unreached, entry);
    size_t count = 0;
    for (size_t word = 0; word < entry->words; word++)
        count += garbage[word] ? ph_count_bits(garbage[word]) : 0;
    if (table->traced_kinds & (PH_TRACE_AS_SURVEY | PH_TRACE_BY_SITE))
        sweep->visited_blocks += count;
    if (ph_is_survey(table->traced_kinds)) {
        ph_probation_judge(table, entry);
        return false;
    }
    if (count && !sweep->is_cancelled && !ph_probation_release(table, entry)) {
        sweep->is_cancelled = true;
        table->is_incremental = false; /* no minor cycle can start from it */
    }
    return count && !sweep->is_cancelled;
}

/* Frees the garbage in one run, and returns its size. */
static size_t sweep_run(const struct ph_sweep *sweep, const struct ph_mark_entry *entry) {
    const struct ph_mark_table *table = sweep->table;
    const uint64_t *garbage = ph_mark_words(&table->unreached, entry);
    if (ph_sweep_on_malloc_block && entry->kind == PH_KIND_MANAGED_MALLOC)
        report(table, entry, garbage);
    const size_t size = ph_mark_entry_size(table, entry);
    /* Only `dirty-pages` can find garbage with guard pages: the other modes keep such blocks. */
    if (sweep->tracker && size >= PH_MIN_MPROTECT_SIZE)
        remove_guards(table, entry, garbage);
    if (ph_options.gc_test != PH_GC_TEST_OFF)
        poison(table, entry, garbage);
    ph_mark_table_erase_types(table, entry);
    ph_sample_reclaim(table->space, ph_mark_entry_first(entry), garbage);
    if (entry->size)
        return ph_span_free_garbage(table->space, ph_mark_entry_first(entry), garbage);
    ph_large_free(table->space, ph_mark_entry_first(entry));
    return size;
}

/* Adjacent slices are unprotected in one call, which also keeps their huge pages whole. */
static void flush_batch(struct ph_sweep *sweep) {
    if (sweep->batch.from < sweep->batch.to)
        ph_write_tracker_unprotect(sweep->tracker,
                                   ph_addresses_of(sweep->table->space, sweep->batch));
    sweep->batch.from = sweep->batch.to;
}

static void unprotect(struct ph_sweep *sweep, size_t slice) {
    bool *is_write_protected = (bool *)sweep->table->is_write_protected.data + slice;
    if (!*is_write_protected)
        return;
    *is_write_protected = false;
    if (slice != sweep->batch.to) {
        flush_batch(sweep);
        sweep->batch.from = slice;
    }
    sweep->batch.to = slice + 1;
}

static size_t end_of_run(const struct ph_mark_table *table, size_t slice) {
    const struct ph_mark_entry *entry = ph_mark_entry(table, slice);
    size_t end = slice + 1;
    while (entry->words && end < table->slices && ph_mark_entry(table, end)->word == entry->word)
        end++;
    return end;
}

static void free_garbage(struct ph_sweep *sweep, bool unprotects, size_t slices, size_t bytes) {
    struct ph_mark_table *table = sweep->table;
    const size_t start = sweep->slice, freed_before = sweep->freed_bytes;
    const size_t visited_before = sweep->visited_blocks;
    for (size_t slice = start, previous = start; slice < table->slices; sweep->slice = slice) {
        const bool has_done_enough =
            slice - start >= slices || sweep->freed_bytes - freed_before >= bytes;
        /* Stopping only between chunks lets each huge page be unprotected whole. */
        if (has_done_enough && slice / PH_CHUNK_SLICES != previous / PH_CHUNK_SLICES)
            break;
        if (slices != SIZE_MAX && sweep->visited_blocks - visited_before >= BLOCKS_PER_STEP)
            break;
        const struct ph_mark_entry entry = *ph_mark_entry(table, slice);
        const size_t end = end_of_run(table, slice);
        const size_t freed =
            entry.words && review_run(sweep, &entry) ? sweep_run(sweep, &entry) : 0;
        sweep->freed_bytes += freed;
        sweep->pointer_free_bytes =
            ph_excess(sweep->pointer_free_bytes, entry.has_pointers ? 0 : freed);
        previous = slice;
        if (freed && table->is_incremental)
            ph_mark_table_forget_garbage(table, &entry);
        /* A span is used again once a quarter of it is free, and would then take many faults. */
        const bool will_be_reused = !entry.words || 4 * freed >= ph_slice_bytes(end - slice);
        for (; slice < end; slice++)
            if (unprotects && will_be_reused)
                unprotect(sweep, slice);
    }
}

/* Unprotects the slices of live blocks too, when no minor cycle will need their dirty bits. */
static void unprotect_remainder(struct ph_sweep *sweep, size_t slices) {
    const bool *is_write_protected = sweep->table->is_write_protected.data;
    for (size_t count = 0;
         sweep->unprotected_to < sweep->table->slices &&
         (count < slices / UNPROTECT_COST || sweep->unprotected_to % PH_CHUNK_SLICES);) {
        count += is_write_protected[sweep->unprotected_to];
        unprotect(sweep, sweep->unprotected_to++);
    }
}

bool ph_sweep_step(struct ph_sweep *sweep, size_t slices, size_t bytes) {
    const size_t end = sweep->table->slices;
    const bool unprotects = sweep->tracker && ph_write_tracker_is_open(sweep->tracker);
    const bool was_swept = sweep->slice == end;
    free_garbage(sweep, unprotects, slices, bytes);
    const bool needs_final_pass = unprotects && !sweep->keeps_marks;
    if (needs_final_pass && sweep->slice == end && (was_swept || slices == SIZE_MAX))
        unprotect_remainder(sweep, slices);
    flush_batch(sweep);
    return sweep->slice < end || (needs_final_pass && sweep->unprotected_to < end);
}
