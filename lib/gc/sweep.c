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
            memset(ph_mark_entry_block(table, entry, word * PH_WORD_BITS + bit), PH_POISON,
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

/* Lifts a slice's protection if it is to be reused or is busy, and returns whether it did. */
static bool unprotect(struct ph_sweep *sweep, size_t slice, bool will_be_reused) {
    struct ph_protection *protection = ph_protection_of(sweep->table, slice);
    const bool is_busy = protection->busy_cycles;
    if (is_busy)
        protection->busy_cycles--;
    if (!protection->is_on || !(will_be_reused || (is_busy && !sweep->keeps_marks)))
        return false;
    protection->is_on = false;
    if (slice != sweep->batch.to) {
        flush_batch(sweep);
        sweep->batch.from = slice;
    }
    sweep->batch.to = slice + 1;
    return true;
}

static size_t end_of_run(const struct ph_mark_table *table, size_t slice) {
    const struct ph_mark_entry *entry = ph_mark_entry(table, slice);
    size_t end = slice + 1;
    while (entry->words && end < table->slices && ph_mark_entry(table, end)->word == entry->word)
        end++;
    return end;
}

/* Returns whether a run has room once `freed` is free. A span is reused when a quarter of it is. */
static bool gains_room(const struct ph_mark_table *table, const struct ph_mark_entry *entry,
                       size_t run_bytes, size_t freed) {
    const size_t used =
        (size_t)entry->size * ph_mark_head(table, ph_mark_entry_first(entry))->count;
    return !entry->words || (freed && ph_excess(used, freed) <= run_bytes / 4 * 3);
}

bool ph_sweep_step(struct ph_sweep *sweep, size_t slices, size_t bytes) {
    struct ph_mark_table *table = sweep->table;
    const bool unprotects = sweep->tracker && ph_write_tracker_is_open(sweep->tracker);
    const size_t freed_before = sweep->freed_bytes, visited_before = sweep->visited_blocks;
    size_t cost = 0;
    for (size_t slice = sweep->slice, previous = slice; slice < table->slices;
         sweep->slice = slice) {
        const bool has_done_enough = cost >= slices || sweep->freed_bytes - freed_before >= bytes;
        /* Stopping only between chunks lets each huge page be unprotected whole. */
        if (has_done_enough && slice / PH_CHUNK_SLICES != previous / PH_CHUNK_SLICES)
            break;
        if (slices != SIZE_MAX && sweep->visited_blocks - visited_before >= BLOCKS_PER_STEP)
            break;
        const struct ph_mark_entry entry = *ph_mark_entry(table, slice);
        const size_t end = end_of_run(table, slice);
        const size_t freed =
            entry.words && review_run(sweep, &entry) ? sweep_run(sweep, &entry) : 0;
        const bool will_be_reused = gains_room(table, &entry, ph_slice_bytes(end - slice), freed);
        sweep->freed_bytes += freed;
        sweep->pointer_free_bytes =
            ph_excess(sweep->pointer_free_bytes, entry.has_pointers ? 0 : freed);
        previous = slice;
        if (freed && table->is_incremental)
            ph_mark_table_forget_garbage(table, &entry);
        for (; slice < end; slice++)
            cost += unprotects && unprotect(sweep, slice, will_be_reused) ? UNPROTECT_COST : 1;
    }
    flush_batch(sweep);
    return sweep->slice < table->slices;
}
