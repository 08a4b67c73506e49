#include "lib/gc/sweep.h"

#include "lib/base/options.h"
#include "lib/heap/large.h"
#include "lib/heap/put.h"
#include "lib/heap/sample.h"
#include "lib/os/memory.h"
#include "lib/trace/draw.h"
#include "lib/trace/mark.h"
#include "lib/trace/slots.h"

#include <string.h>

/* Neither text, nor a small number, nor part of an address. */
enum { POISON = 0xdb };

/* A slot, in terms of sweeping one. */
enum { COST_OF_SOILING = 8 };

/* Further into a large block, poison would mostly fault in pages that nobody has used. */
#define MOST_POISON (4 * PH_MIB)

static void poison(const struct ph_chart *chart, const struct ph_chart_entry *entry,
                   const uint64_t *garbage) {
    for (size_t word = 0; word < entry->words; word++)
        PH_FOR_EACH_BIT (bit, garbage[word])
            memset(ph_chart_block(chart, entry, word * PH_WORD_BITS + bit), POISON,
                   ph_min(ph_chart_size(chart, entry), MOST_POISON));
}

/* From each stretch of garbage: the next user of that memory would fault on them. */
static void remove_guards(const struct ph_chart *chart, const struct ph_chart_entry *entry,
                          const uint64_t *garbage) {
    const size_t size = ph_chart_size(chart, entry), page = ph_page_size();
    for (size_t word = 0; word < entry->words; word++) {
        for (uint64_t bits = garbage[word]; bits;) {
            const size_t first = ph_lowest_bit(bits);
            const uint64_t rest = bits & (bits + ph_bit(first));
            const uintptr_t from =
                (uintptr_t)ph_chart_block(chart, entry, word * PH_WORD_BITS + first);
            const uintptr_t to = ph_round_down(from + ph_count_bits(bits ^ rest) * size, page);
            if (ph_round_up(from, page) < to)
                ph_remove_guards((struct ph_range){ph_round_up(from, page), to});
            bits = rest;
        }
    }
}

static size_t sweep_run(const struct ph_sweep *sweep, const struct ph_chart_entry *entry) {
    const struct ph_chart *chart = sweep->chart;
    const uint64_t *garbage = ph_chart_words(&chart->unreached, entry);
    uint64_t any = 0;
    for (size_t word = 0; word < entry->words; word++)
        any |= garbage[word];
    if (!any)
        return 0;
    const size_t size = ph_chart_size(chart, entry);
    if (sweep->tracker && size >= PH_LEAST_PROTECTED_SIZE)
        remove_guards(chart, entry, garbage);
    if (ph_options.gc_test != PH_GC_TEST_OFF)
        poison(chart, entry, garbage);
    ph_sample_reclaim(chart->space, ph_chart_first(entry), garbage);
    if (entry->size)
        return ph_put_bitmap(chart->space, ph_chart_first(entry), garbage);
    ph_large_free(chart->space, ph_chart_first(entry));
    return size;
}

/* Adjacent slots are soiled in one call, which also keeps their huge pages whole. */
struct soiling {
    const struct ph_sweep *sweep;
    struct ph_slots slots;
};

static void finish_soiling(struct soiling *soiling) {
    const struct ph_sweep *sweep = soiling->sweep;
    if (soiling->slots.from < soiling->slots.to)
        ph_tracker_soil(sweep->tracker, ph_addresses_of(sweep->chart->space, soiling->slots));
}

static void soil(struct soiling *soiling, size_t slot) {
    bool *is_taken = (bool *)soiling->sweep->chart->taken.data + slot;
    if (!*is_taken)
        return;
    *is_taken = false;
    if (slot != soiling->slots.to) {
        finish_soiling(soiling);
        soiling->slots.from = slot;
    }
    soiling->slots.to = slot + 1;
}

static void free_garbage(struct ph_sweep *sweep, bool soils, size_t slots, size_t bytes) {
    struct ph_chart *chart = sweep->chart;
    struct soiling soiling = {.sweep = sweep};
    const size_t start = sweep->slot, freed_before = sweep->freed_bytes;
    for (size_t slot = start; slot < chart->slots; sweep->slot = slot) {
        const bool has_done_enough =
            slot - start >= slots || sweep->freed_bytes - freed_before >= bytes;
        if (has_done_enough &&
            slot / PH_CHUNK_SLOTS != (slot - sweep->last_length) / PH_CHUNK_SLOTS)
            break;
        const struct ph_chart_entry entry = *ph_chart_entry(chart, slot);
        size_t end = slot + 1;
        while (entry.words && end < chart->slots && ph_chart_entry(chart, end)->word == entry.word)
            end++;
        const size_t freed = entry.words ? sweep_run(sweep, &entry) : 0;
        sweep->freed_bytes += freed;
        sweep->pointer_free_bytes += entry.scanned ? 0 : freed;
        sweep->last_length = end - slot;
        if (freed && chart->is_kept)
            ph_chart_forget_garbage(chart, &entry);
        /* A span is used again once a quarter of it is free, and would then take many faults. */
        const bool is_wanted = !entry.words || 4 * freed >= ph_slot_bytes(end - slot);
        for (; slot < end; slot++)
            if (soils && is_wanted)
                soil(&soiling, slot);
    }
    finish_soiling(&soiling);
}

static void soil_the_rest(struct ph_sweep *sweep, size_t slots) {
    const bool *is_taken = sweep->chart->taken.data;
    struct soiling soiling = {.sweep = sweep};
    for (size_t count = 0;
         sweep->soiled_to < sweep->chart->slots &&
         (count < slots / COST_OF_SOILING || sweep->soiled_to % PH_CHUNK_SLOTS);) {
        count += is_taken[sweep->soiled_to];
        soil(&soiling, sweep->soiled_to++);
    }
    finish_soiling(&soiling);
}

bool ph_sweep_on(struct ph_sweep *sweep, size_t slots, size_t bytes) {
    const size_t end = sweep->chart->slots;
    const bool soils = sweep->tracker && ph_tracker_is_open(sweep->tracker);
    const bool was_swept = sweep->slot == end;
    free_garbage(sweep, soils, slots, bytes);
    if (sweep->slot < end || !soils || sweep->keeps_marks)
        return sweep->slot < end;
    if (was_swept || slots == SIZE_MAX)
        soil_the_rest(sweep, slots);
    return sweep->soiled_to < end;
}
