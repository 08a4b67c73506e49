#include "lib/gc/sweep.h"

#include "lib/base/options.h"
#include "lib/heap/large.h"
#include "lib/heap/put.h"

#include <string.h>

/* Neither text, nor a small number, nor part of an address. */
enum { POISON = 0xdb };

/* Further into a large block, poison would mostly fault in pages that nobody has used. */
#define MOST_POISON (4 * PH_MIB)

static void poison(const struct ph_chart *chart, const struct ph_chart_entry *entry,
                   const uint64_t *garbage) {
    for (size_t word = 0; word < entry->words; word++)
        PH_FOR_EACH_BIT (bit, garbage[word])
            memset(ph_chart_block(chart, entry, word * PH_WORD_BITS + bit), POISON,
                   ph_min(ph_chart_size(chart, entry), MOST_POISON));
}

static size_t sweep_run(const struct ph_chart *chart, const struct ph_chart_entry *entry) {
    const uint64_t *garbage = (const uint64_t *)chart->unreached.data + entry->word;
    uint64_t any = 0;
    for (size_t word = 0; word < entry->words; word++)
        any |= garbage[word];
    if (!any)
        return 0;
    if (ph_options.gc_test != PH_GC_TEST_OFF)
        poison(chart, entry, garbage);
    if (entry->size)
        return ph_put_bitmap(chart->space, ph_chart_first(entry), garbage);
    const size_t size = ph_chart_size(chart, entry);
    ph_large_free(chart->space, ph_chart_first(entry));
    return size;
}

bool ph_sweep_on(struct ph_sweep *sweep, const struct ph_chart *chart, size_t slots) {
    for (const size_t start = sweep->slot; sweep->slot - start < slots;) {
        const struct ph_chart_entry *entry = ph_chart_next_run(chart, &sweep->slot);
        if (!entry)
            return false;
        const size_t freed = sweep_run(chart, entry);
        sweep->freed_bytes += freed;
        sweep->pointer_free_bytes += entry->scanned ? 0 : freed;
    }
    return true;
}
