#include "lib/heap/space/prefault.h"

#include "lib/base/options.h"
#include "lib/os/core/clock.h"
#include "lib/os/core/memory.h"
#include "policies/heap/resize.h"

enum {
    /* With larger pages a huge page is not a chunk, and a sample has too few pages to time. */
    BASE_PAGE_SIZE = 4096,
};

/* By the time a thread has taken this much more, it has touched what it was going to. */
#define SAMPLE_DELAY PH_MIB

static const void *this_thread(void) {
    return __builtin_thread_pointer();
}

static void judge(struct ph_space *space, struct ph_sample *sample) {
    const bool dense = ph_seems_touched((void *)sample->address, PH_SLICE_SIZE);
    ph_density_note_verdict(&space->density, sample->block_size, dense);
    *sample = (struct ph_sample){0};
}

void ph_prefault_probe_within(struct ph_space *space, ph_slice from, ph_slice to) {
    const uintptr_t start = (uintptr_t)ph_slice_address(space, from);
    for (size_t index = 0; index < PH_SAMPLES; index++)
        if (space->samples[index].address - start < ph_slice_bytes(to - from))
            judge(space, &space->samples[index]);
}

static struct ph_sample *sample_of(struct ph_space *space, const void *thread) {
    for (size_t index = 0; index < PH_SAMPLES; index++)
        if (space->samples[index].thread == thread)
            return &space->samples[index];
    return NULL;
}

/* A sample says something only if it is fresh, and left for the program to fault in. */
static bool take_sample(struct ph_space *space, struct ph_fresh_range fresh,
                        const struct ph_access_hint *access_hint) {
    const size_t offset = ph_round_down(access_hint->probe_offset, BASE_PAGE_SIZE);
    char *address = ph_slice_address(space, fresh.first) + offset;
    if (access_hint->use != PH_TOUCH_UNKNOWN || address < ph_slice_address(space, fresh.from) ||
        address + PH_SLICE_SIZE > ph_slice_address(space, fresh.to) ||
        sample_of(space, this_thread()))
        return false;
    struct ph_sample *sample = sample_of(space, NULL);
    if (!sample)
        sample = &space->samples[space->next_sample++ % PH_SAMPLES];
    *sample = (struct ph_sample){(uintptr_t)address, access_hint->block_size, this_thread(), 0};
    return true;
}

static bool expect_dense(struct ph_space *space, size_t bytes,
                         const struct ph_access_hint *access_hint) {
    struct ph_sample *sample = sample_of(space, this_thread());
    if (sample && (sample->growth_since += bytes) >= SAMPLE_DELAY)
        judge(space, sample);
    const bool dense = ph_options.huge_pages == PH_HUGE_PAGES_ALWAYS ||
                       access_hint->use == PH_TOUCH_DENSE ||
                       (access_hint->use == PH_TOUCH_UNKNOWN &&
                        ph_density_trust(&space->density, access_hint->block_size, bytes));
    ph_density_note_growth(&space->density, bytes, dense);
    return dense;
}

static bool choose_huge(struct ph_space *space, struct ph_prefault_plan plan) {
    if (plan.from >= plan.to || ph_options.huge_pages == PH_HUGE_PAGES_NEVER)
        return false;
    return ph_options.huge_pages == PH_HUGE_PAGES_ALWAYS ||
           ph_page_cost_choose_huge(&space->page_cost, (plan.to - plan.from) / PH_CHUNK_SLICES,
                                    ph_now());
}

/* Threads that grow side by side then share no page table. One alone would only stall longer. */
static bool takes_whole_chunks(struct ph_space *space) {
    const void *last = space->last_to_grow;
    space->last_to_grow = this_thread();
    return last != this_thread() && !space->page_cost.longest_stall;
}

static struct ph_prefault_plan plan_dense(struct ph_space *space, struct ph_fresh_range fresh,
                                          const struct ph_access_hint *access_hint) {
    /* The chunks that start in the fresh slices; the last only if later requests will fill it. */
    const bool overshoot =
        ph_options.huge_pages == PH_HUGE_PAGES_ALWAYS ||
        ph_density_fills_chunks(&space->density, ph_slice_bytes(ph_load(&space->taken_slices)));
    const size_t end =
        overshoot ? ph_min(ph_round_up(fresh.to, PH_CHUNK_SLICES), fresh.free_end) : fresh.to;
    struct ph_prefault_plan huge = {
        .kind = PH_PREFAULT_HUGE,
        .from = (ph_slice)ph_round_up(fresh.from, PH_CHUNK_SLICES),
        .to = (ph_slice)ph_round_down(end, PH_CHUNK_SLICES),
    };
    huge.ahead = huge.from;

    const size_t bytes = ph_slice_bytes(fresh.to - fresh.from);
    const struct ph_prefault_plan small = {.kind = access_hint->may_lie_unused ? PH_PREFAULT_NONE
                                                                               : PH_PREFAULT_SMALL,
                                           fresh.from,
                                           takes_whole_chunks(space) ? (ph_slice)end : fresh.to};
    if (!ph_deserves_mapping(bytes, 2 * PH_CHUNK_SIZE, ph_slice_bytes(space->mapped_slices)))
        return choose_huge(space, huge) ? huge : small;

    /* Waiting until the credit is gone would put a whole block of this size on small pages. */
    if (ph_density_runs_low(&space->density, access_hint->block_size) &&
        take_sample(space, fresh, access_hint))
        huge.to = (ph_slice)ph_round_down(fresh.first + access_hint->probe_offset / PH_SLICE_SIZE,
                                          PH_CHUNK_SLICES);
    huge.ahead = huge.to - PH_CHUNK_SLICES;
    return choose_huge(space, huge) ? huge : (struct ph_prefault_plan){.kind = PH_PREFAULT_NONE};
}

struct ph_prefault_plan ph_prefault_prepare(struct ph_space *space, struct ph_fresh_range fresh,
                                            const struct ph_access_hint *access_hint) {
    if (fresh.from < fresh.to && ph_page_size() == BASE_PAGE_SIZE) {
        const size_t bytes = ph_slice_bytes(fresh.to - fresh.from);
        if (expect_dense(space, bytes, access_hint))
            return plan_dense(space, fresh, access_hint);
        if (access_hint->use == PH_TOUCH_UNKNOWN &&
            ph_density_wants_probe(&space->density, access_hint->block_size, bytes))
            take_sample(space, fresh, access_hint);
    }
    return (struct ph_prefault_plan){.kind = PH_PREFAULT_NONE};
}

/* Pages are timed by the processor: a wait for a lock or a turn says nothing of their cost. */
static void populate_small(struct ph_space *space, char *address, size_t size) {
    const uint64_t start = ph_own_cpu_time();
    if (!ph_populate(address, size))
        return;
    const uint64_t time = ph_own_cpu_time() - start;
    ph_lock(&space->lock);
    ph_page_cost_note_small(&space->page_cost, time, size);
    ph_unlock(&space->lock);
}

/* Faults in one chunk that allows a huge page. True if more of them are welcome. */
static bool populate_huge(struct ph_space *space, char *chunk) {
    const uint64_t start = ph_own_cpu_time();
    /*
     * A fault locks only this mapping, where populating would lock them all and so hold up other
     * threads. That is left for when the kernel had no huge page to give.
     */
    *(volatile char *)chunk = 0;
    const uint64_t touched = ph_own_cpu_time();
    ph_populate(chunk, PH_CHUNK_SIZE);
    const uint64_t end = ph_own_cpu_time();
    const uint64_t now = ph_now();
    ph_lock(&space->lock);
    ph_page_cost_note_huge(&space->page_cost,
                           ph_page_cost_of_huge(&space->page_cost, touched - start, end - touched),
                           now);
    space->huge_page_bytes += PH_CHUNK_SIZE;
    const bool cheap = ph_page_cost_favours_huge(&space->page_cost);
    ph_unlock(&space->lock);
    return cheap || ph_options.huge_pages == PH_HUGE_PAGES_ALWAYS;
}

static bool carry_out_huge(struct ph_space *space, struct ph_prefault_plan plan) {
    char *const start = ph_slice_address(space, plan.from);
    char *const ahead = ph_slice_address(space, plan.ahead);
    char *const end = ph_slice_address(space, plan.to);

    /* An empty page table, left by pages released piecemeal, stands in a huge page's way. */
    ph_release_pages(start, (size_t)(end - start));
    if (!ph_allow_huge_pages(start, (size_t)(end - start), true))
        return false;
    bool welcome = false;
    for (char *chunk = ahead; chunk < end; chunk += PH_CHUNK_SIZE)
        welcome = populate_huge(space, chunk);

    char *const allowed_end = welcome ? ahead : start;
    ph_allow_huge_pages(allowed_end, (size_t)(end - allowed_end), false);
    if (allowed_end == start)
        return false;
    ph_lock(&space->lock);
    space->huge_page_bytes += (size_t)(allowed_end - start);
    ph_unlock(&space->lock);
    return true;
}

bool ph_prefault_carry_out(struct ph_space *space, struct ph_prefault_plan plan) {
    if (plan.kind == PH_PREFAULT_SMALL)
        populate_small(space, ph_slice_address(space, plan.from),
                       ph_slice_bytes(plan.to - plan.from));
    return plan.kind == PH_PREFAULT_HUGE && carry_out_huge(space, plan);
}
