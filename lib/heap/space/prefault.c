#include "lib/heap/space/prefault.h"

#include "lib/base/options.h"
#include "lib/os/core/clock.h"
#include "policies/heap/resize.h"

/* With larger pages a huge page is not a chunk, and a probe has too few pages to time. */
enum { SMALL_PAGE_SIZE = 4096 };

/* By the time a thread has taken this much more memory, it has touched what it was going to. */
#define PROBE_DELAY PH_MIB

/*
 * A PROBE leaves the last slice's worth of a fresh block for the program to fault in, and later
 * asks the kernel whether the program has. Each thread has at most one waiting.
 */

/* Returns the thread's probe, or for NULL an unused entry. Returns NULL if there is none. */
static struct ph_density_probe *probe_of(struct ph_space *space, const void *thread) {
    for (size_t index = 0; index < PH_DENSITY_PROBES; index++)
        if (space->probes[index].thread == thread)
            return &space->probes[index];
    return NULL;
}

/* Returns the offset in the run of the slice's worth to probe: the end of the first block. */
static size_t probe_offset(const struct ph_access_hint *hint) {
    return ph_max(ph_excess(hint->block_size, PH_SLICE_SIZE), hint->old_bytes);
}

/* Returns false if the thread has a probe already, or the hint names no fresh memory to probe. */
static bool start_probe(struct ph_space *space, struct ph_fresh_range fresh,
                        const struct ph_access_hint *hint) {
    const void *thread = __builtin_thread_pointer();
    char *address =
        ph_slice_address(space, fresh.first) + ph_round_down(probe_offset(hint), SMALL_PAGE_SIZE);
    if (hint->pattern != PH_TOUCH_UNKNOWN || address < ph_slice_address(space, fresh.from) ||
        address + PH_SLICE_SIZE > ph_slice_address(space, fresh.to) || probe_of(space, thread))
        return false;
    struct ph_density_probe *probe = probe_of(space, NULL);
    if (!probe)
        probe = &space->probes[space->evicted_probes++ % PH_DENSITY_PROBES];
    *probe = (struct ph_density_probe){
        .address = (uintptr_t)address,
        .bytes_below = (size_t)(address - ph_slice_address(space, fresh.from)),
        .block_size = hint->block_size,
        .thread = thread,
    };
    return true;
}

/*
 * Looks at the end, middle and start of a block's fresh part. A buffer that is partly filled lacks
 * the first of these, a header with a trailer the second, and a stack that grows downwards the
 * third.
 */
static bool seems_dense(const struct ph_density_probe *probe) {
    char *const last = (char *)probe->address;
    const size_t below = probe->bytes_below;
    return ph_seems_touched(last, PH_SLICE_SIZE) &&
           (below <= PH_SLICE_SIZE ||
            ph_seems_touched(last - ph_round_down(below / 2, SMALL_PAGE_SIZE), PH_SLICE_SIZE)) &&
           (!below || ph_seems_touched(last - below, PH_SLICE_SIZE));
}

static void finish_probe(struct ph_space *space, struct ph_density_probe *probe) {
    ph_density_note_probe(&space->density, probe->block_size, seems_dense(probe));
    *probe = (struct ph_density_probe){0};
}

void ph_prefault_probe_within(struct ph_space *space, ph_slice from, ph_slice to) {
    ph_assert_held(&space->lock);
    const uintptr_t start = (uintptr_t)ph_slice_address(space, from);
    for (size_t index = 0; index < PH_DENSITY_PROBES; index++)
        if (space->probes[index].address - start < ph_slice_bytes(to - from))
            finish_probe(space, &space->probes[index]);
}

static bool is_forced(void) {
    return ph_options.huge_pages == PH_HUGE_PAGES_ALWAYS;
}

static bool predict_dense(struct ph_space *space, size_t bytes, const struct ph_access_hint *hint) {
    struct ph_density_probe *probe = probe_of(space, __builtin_thread_pointer());
    if (probe && (probe->growth_since += bytes) >= PROBE_DELAY)
        finish_probe(space, probe);
    const bool dense = is_forced() || hint->pattern == PH_TOUCH_DENSE ||
                       (hint->pattern == PH_TOUCH_UNKNOWN &&
                        ph_density_spend_credit(&space->density, hint->block_size, bytes));
    ph_density_note_growth(&space->density, bytes, dense);
    return dense;
}

/* Returns the chunks that start in a dense range; the last only if it is likely to be filled. */
static struct ph_prefault_plan find_chunks(struct ph_space *space, struct ph_fresh_range fresh,
                                           const struct ph_access_hint *hint) {
    size_t end = fresh.to;
    if (is_forced() ||
        ph_density_fills_chunks(&space->density, ph_slice_bytes(ph_load(&space->taken_slices))))
        end = ph_min(ph_round_up(end, PH_CHUNK_SLICES), fresh.free_end);

    const bool is_very_large =
        ph_deserves_mapping(ph_slice_bytes(fresh.to - fresh.from), 2 * PH_CHUNK_SIZE,
                            ph_slice_bytes(space->mapped_slices));
    /* Probing only once the credit is gone would put a whole such block on small pages. */
    if (is_very_large && ph_density_runs_low(&space->density, hint->block_size) &&
        start_probe(space, fresh, hint))
        end = fresh.first + probe_offset(hint) / PH_SLICE_SIZE;

    const ph_slice from = (ph_slice)ph_round_up(fresh.from, PH_CHUNK_SLICES);
    const ph_slice to = (ph_slice)ph_round_down(end, PH_CHUNK_SLICES);
    /* Even a very large block has one chunk faulted in at once, to learn what huge pages cost. */
    return (struct ph_prefault_plan){from, to, is_very_large ? to - PH_CHUNK_SLICES : from, false};
}

struct ph_prefault_plan ph_prefault_prepare(struct ph_space *space, struct ph_fresh_range fresh,
                                            const struct ph_access_hint *hint) {
    ph_assert_held(&space->lock);
    PH_ASSERT(fresh.from < fresh.to && fresh.to <= fresh.free_end);
    const struct ph_prefault_plan none = {0};
    if (ph_options.huge_pages == PH_HUGE_PAGES_NEVER || ph_page_size() != SMALL_PAGE_SIZE)
        return none;

    const size_t bytes = ph_slice_bytes(fresh.to - fresh.from);
    if (!predict_dense(space, bytes, hint)) {
        if (hint->pattern == PH_TOUCH_UNKNOWN &&
            ph_density_wants_probe(&space->density, hint->block_size, bytes))
            start_probe(space, fresh, hint);
        return none;
    }
    struct ph_prefault_plan plan = find_chunks(space, fresh, hint);
    if (plan.from >= plan.to)
        return none;
    PH_ASSERT(plan.to <= fresh.free_end);
    plan.is_trial =
        ph_page_cost_starts_trial(&space->page_cost, (plan.to - plan.from) / PH_CHUNK_SLICES);
    return plan.is_trial || is_forced() || ph_page_cost_favours_huge(&space->page_cost) ? plan
                                                                                        : none;
}

/*
 * Times small pages in a mapping of their own, since their page table would keep a huge page out of
 * the heap. Both kinds of page are timed by the thread's processor clock, which leaves out waits.
 */
static void time_small_pages(struct ph_space *space) {
    volatile char *pages = ph_map(PH_SLICE_SIZE);
    if (!pages)
        return;
    const uint64_t start = ph_own_cpu_time();
    if (!ph_populate((void *)pages, PH_SLICE_SIZE))
        for (size_t offset = 0; offset < PH_SLICE_SIZE; offset += SMALL_PAGE_SIZE)
            pages[offset] = 0;
    const uint64_t time = ph_excess(ph_own_cpu_time(), start);
    ph_unmap((void *)pages, PH_SLICE_SIZE);
    ph_lock(&space->lock);
    space->page_cost.small = time * PH_CHUNK_SLICES;
    ph_unlock(&space->lock);
}

/* Faults in and times a chunk that allows a huge page. Returns whether more are worth having. */
static bool fault_in_chunk(struct ph_space *space, char *chunk) {
    const uint64_t start = ph_own_cpu_time();
    /*
     * A fault locks only this mapping, whereas populating locks them all and so blocks other
     * threads. Populating then has work to do only if the kernel gave no huge page.
     */
    *(volatile char *)chunk = 0;
    const uint64_t touched = ph_own_cpu_time();
    ph_populate(chunk, PH_CHUNK_SIZE);
    const uint64_t end = ph_own_cpu_time();
    ph_lock(&space->lock);
    ph_page_cost_note_huge(&space->page_cost, touched - start, end - touched);
    space->huge_page_bytes += PH_CHUNK_SIZE;
    const bool is_cheap = ph_page_cost_favours_huge(&space->page_cost);
    ph_unlock(&space->lock);
    return is_cheap || is_forced();
}

bool ph_prefault_carry_out(struct ph_space *space, struct ph_prefault_plan plan) {
    if (!plan.to)
        return false;
    if (plan.is_trial)
        time_small_pages(space);
    char *const start = ph_slice_address(space, plan.from);
    char *const eager = ph_slice_address(space, plan.eager);
    char *const end = ph_slice_address(space, plan.to);

    /* Pages that were released piecemeal leave an empty page table, which keeps a huge page out. */
    ph_release_pages(start, (size_t)(end - start));
    if (!ph_allow_huge_pages(start, (size_t)(end - start), true))
        return false;
    bool wants_more = false;
    for (char *chunk = eager; chunk < end; chunk += PH_CHUNK_SIZE)
        wants_more = fault_in_chunk(space, chunk);

    char *const allowed_end = wants_more ? eager : start;
    ph_allow_huge_pages(allowed_end, (size_t)(end - allowed_end), false);
    if (allowed_end == start)
        return false;
    ph_lock(&space->lock);
    space->huge_page_bytes += (size_t)(allowed_end - start);
    ph_unlock(&space->lock);
    return true;
}
