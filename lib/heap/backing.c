#include "lib/heap/backing.h"

#include "lib/base/options.h"
#include "lib/os/clock.h"
#include "lib/os/memory.h"
#include "policies/resize.h"

enum {
    /* With larger pages a huge page is not a chunk, and a sample has too few pages to time. */
    BASE_PAGE_SIZE = 4096,
};

/* By the time the heap has grown this much more, the program has touched what it was going to. */
#define SAMPLE_DELAY PH_MIB

static void judge(struct ph_space *space) {
    struct ph_witness *witness = &space->witness;
    const bool dense = ph_seems_touched((void *)witness->address, PH_SLOT_SIZE);
    ph_density_note_verdict(&space->density, witness->block_size, dense);
    *witness = (struct ph_witness){0};
}

void ph_backing_judge_within(struct ph_space *space, ph_slot from, ph_slot to) {
    const uintptr_t start = (uintptr_t)ph_slot_address(space, from);
    if (space->witness.address - start < ph_slot_bytes(to - from))
        judge(space);
}

/* A sample says something only if it is fresh, and left for the program to fault in. */
static void take_sample(struct ph_space *space, struct ph_fresh fresh,
                        const struct ph_forecast *forecast) {
    const size_t offset = ph_round_down(forecast->sample_offset, BASE_PAGE_SIZE);
    char *sample = ph_slot_address(space, fresh.first) + offset;
    if (!space->witness.address && sample >= ph_slot_address(space, fresh.from))
        space->witness = (struct ph_witness){(uintptr_t)sample, forecast->block_size, 0};
}

static bool expect_dense(struct ph_space *space, size_t bytes, const struct ph_forecast *forecast) {
    if (space->witness.address && (space->witness.growth_since += bytes) >= SAMPLE_DELAY)
        judge(space);
    const bool dense = ph_options.huge_pages == PH_HUGE_PAGES_ALWAYS ||
                       forecast->use == PH_USE_DENSE ||
                       (forecast->use == PH_USE_UNKNOWN &&
                        ph_density_trust(&space->density, forecast->block_size, bytes));
    ph_density_note_growth(&space->density, bytes, dense);
    return dense;
}

static bool choose_huge(struct ph_space *space, size_t from, size_t to) {
    if (from >= to || ph_options.huge_pages == PH_HUGE_PAGES_NEVER)
        return false;
    return ph_options.huge_pages == PH_HUGE_PAGES_ALWAYS ||
           (ph_density_fills_chunks(&space->density, ph_slot_bytes(ph_load(&space->taken_slots))) &&
            ph_page_cost_choose_huge(&space->page_cost, (to - from) / PH_CHUNK_SLOTS));
}

static struct ph_plan plan_dense(struct ph_space *space, struct ph_fresh fresh,
                                 const struct ph_forecast *forecast) {
    const ph_slot from = (ph_slot)ph_round_up(fresh.from, PH_CHUNK_SLOTS);
    const size_t bytes = ph_slot_bytes(fresh.to - fresh.from);

    if (ph_deserves_mapping(bytes, 2 * PH_CHUNK_SIZE, ph_slot_bytes(space->mapped_slots))) {
        /* Its end stays on small pages, as the next sample. */
        const size_t end = fresh.first + (forecast->sample_offset >> PH_SLOT_SHIFT);
        const ph_slot to = (ph_slot)ph_round_down(ph_min(end, fresh.to), PH_CHUNK_SLOTS);
        take_sample(space, fresh, forecast);
        return (struct ph_plan){
            choose_huge(space, from, to) ? PH_PLAN_HUGE_ON_TOUCH : PH_PLAN_ON_TOUCH, from, to};
    }
    const ph_slot to = (ph_slot)ph_min(ph_round_up(fresh.to, PH_CHUNK_SLOTS),
                                       ph_round_down(fresh.spare_end, PH_CHUNK_SLOTS));
    if (choose_huge(space, from, to))
        return (struct ph_plan){PH_PLAN_HUGE, from, to};
    return (struct ph_plan){PH_PLAN_SMALL, fresh.from, fresh.to};
}

struct ph_plan ph_backing_plan(struct ph_space *space, struct ph_fresh fresh,
                               const struct ph_forecast *forecast) {
    if (fresh.from < fresh.to && ph_page_size() == BASE_PAGE_SIZE) {
        if (expect_dense(space, ph_slot_bytes(fresh.to - fresh.from), forecast))
            return plan_dense(space, fresh, forecast);
        if (forecast->use == PH_USE_UNKNOWN)
            take_sample(space, fresh, forecast);
    }
    return (struct ph_plan){.kind = PH_PLAN_ON_TOUCH};
}

static void populate_small(struct ph_space *space, char *address, size_t size) {
    const uint64_t start = ph_now();
    if (!ph_populate(address, size))
        return;
    const uint64_t time = ph_now() - start;
    ph_lock(&space->lock);
    ph_page_cost_note_small(&space->page_cost, time, size);
    ph_unlock(&space->lock);
}

/* Faults in one chunk that allows a huge page. True if more of them are welcome. */
static bool populate_huge(struct ph_space *space, char *chunk) {
    const uint64_t start = ph_now();
    if (!ph_populate(chunk, PH_CHUNK_SIZE))
        *(volatile char *)chunk = 0;
    const uint64_t time = ph_now() - start;
    ph_lock(&space->lock);
    ph_page_cost_note_huge(&space->page_cost, time);
    space->huge_page_bytes += PH_CHUNK_SIZE;
    const bool cheap = ph_page_cost_favours_huge(&space->page_cost);
    ph_unlock(&space->lock);
    return cheap || ph_options.huge_pages == PH_HUGE_PAGES_ALWAYS;
}

bool ph_backing_carry_out(struct ph_space *space, struct ph_plan plan) {
    char *address = ph_slot_address(space, plan.from);
    const size_t size = ph_slot_bytes(plan.to - plan.from);
    if (plan.kind == PH_PLAN_SMALL)
        populate_small(space, address, size);
    if (plan.kind == PH_PLAN_ON_TOUCH || plan.kind == PH_PLAN_SMALL)
        return false;

    /* An empty page table, left by pages released piecemeal, stands in a huge page's way. */
    ph_release_pages(address, size);
    if (!ph_allow_huge_pages(address, size, true))
        return false;
    if (plan.kind == PH_PLAN_HUGE) {
        for (size_t offset = 0; offset < size; offset += PH_CHUNK_SIZE)
            populate_huge(space, address + offset);
    } else if (populate_huge(space, address)) {
        ph_lock(&space->lock);
        space->huge_page_bytes += size - PH_CHUNK_SIZE;
        ph_unlock(&space->lock);
        return true;
    }
    ph_allow_huge_pages(address, size, false);
    return false;
}
