#include "lib/trace/mark.h"

#include "lib/os/deputy.h"
#include "lib/trace/claim.h"
#include "lib/trace/scan.h"

bool ph_mark_start(struct ph_crew *crew, struct ph_chart *chart) {
    memset(crew, 0, offsetof(struct ph_crew, pool));
    crew->chart = chart;
    crew->work = ph_scan_work;
    return ph_crew_start(crew);
}

void ph_mark_prepare(struct ph_crew *crew, const struct ph_pages *pages) {
    crew->pages = pages;
    crew->allowance = NULL;
    ph_sieve_start(&crew->sieve, ph_base(crew->chart->space), ph_slot_bytes(crew->chart->slots));
}

void ph_mark_pointer(struct ph_crew *crew, const void *pointer) {
    const size_t offset = ph_sieve_offset(&crew->sieve, (const char *)&pointer);
    ph_claim_offsets(&crew->first, &offset, offset < crew->sieve.extent);
}

void ph_mark_bytes(struct ph_crew *crew, const void *bytes, size_t size) {
    ph_scan_bytes(&crew->first, bytes, size);
}

struct tally {
    struct ph_worker *worker;
    size_t bytes;
};

static void mark_region_bytes(void *context, const char *bytes, size_t size) {
    struct tally *tally = context;
    tally->bytes += size;
    ph_scan_bytes(tally->worker, bytes, size);
}

size_t ph_mark_region(struct ph_crew *crew, const struct ph_pages *pages, struct ph_region region) {
    struct tally tally = {&crew->first, 0};
    if (!ph_pages_read(pages, region, mark_region_bytes, &tally))
        atomic_store_explicit(&crew->failed, true, memory_order_relaxed);
    return tally.bytes;
}

void ph_mark_contents(struct ph_crew *crew, const void *block) {
    const size_t offset = (uintptr_t)block - crew->sieve.base;
    const struct ph_chart_entry *entry = ph_chart_entry(crew->chart, offset >> PH_SLOT_SHIFT);
    if (entry->scanned)
        ph_scan_block(&crew->first, offset, ph_chart_size(crew->chart, entry));
}

void ph_mark_add_regions(struct ph_crew *crew, const struct ph_buffer *regions) {
    crew->regions = regions;
}

bool ph_mark_on(struct ph_crew *crew, size_t (*allowance)(void)) {
    crew->allowance = allowance;
    const bool finished = ph_crew_run(crew);
    crew->allowance = NULL;
    return finished;
}

void ph_mark_as_deputy(struct ph_crew *crew) {
    while (!ph_mark_on(crew, ph_deputy_allowance))
        ph_deputy_await_turn();
}

bool ph_mark_finish(struct ph_crew *crew) {
    ph_crew_run(crew);
    return !atomic_load_explicit(&crew->failed, memory_order_relaxed);
}
