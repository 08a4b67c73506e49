#include "policies/heap/density.h"

#include "policies/heap/page_cost.h"

#include <stdatomic.h>

/* The growth that dense_lately describes: enough to show how the next chunk will be used. */
#define WINDOW (2 * PH_CHUNK_SIZE)

/* Below this, the unused part of the last huge page would be a large share of the process. */
#define SMALL_HEAP (6 * PH_MIB)

enum {
    /* Wrong predictions may waste one byte for this many that the program has written. */
    WRITTEN_PER_WASTED = 4,
    /* Huge pages that may hold written zeroes alternate with small ones in this ratio. */
    UNJUDGED_PER_PROBED = 8,
    /*
     * A probe costs the program a second fault on a few pages, so the wait for the next one doubles
     * with each sparse result, this many times.
     */
    MAX_SPARSE_STREAK = 4,
    /* A result also holds for unprobed orders this near, since a growing array repeats no size. */
    NEAR_ORDERS = 2,
    /* Blocks up to a page share one order. One write to each makes them dense, so they start so. */
    SMALL_BLOCK_SIZE = 4096,
    SMALL_ORDER = 0,
};

static size_t order_of(size_t block_size) {
    return block_size <= SMALL_BLOCK_SIZE ? SMALL_ORDER
                                          : ph_min(ph_log2(block_size), PH_DENSITY_ORDERS - 1);
}

static uint64_t dense_orders(const struct ph_density *density) {
    return atomic_load_explicit(&density->dense_orders, memory_order_relaxed);
}

static void predict(struct ph_density *density, size_t index, bool dense) {
    const uint64_t others = dense_orders(density) & ~(UINT64_C(1) << index);
    atomic_store_explicit(&density->dense_orders, others | (uint64_t)dense << index,
                          memory_order_relaxed);
}

bool ph_density_shows_sparse(const struct ph_density *density, struct ph_probe_result result) {
    return result.finding == PH_FOUND_BLANK &&
           !(result.huge_bytes && density->orders[order_of(result.block_size)].writes_zeroes);
}

static void note_dense(struct ph_density *density, struct ph_density_order *order,
                       struct ph_probe_result result) {
    /* The probe of a short range stands for the growth until the next probe. */
    order->penalty = ph_excess(order->penalty, ph_max(result.bytes, PH_PROBE_DELAY));
    order->unjudged = order->penalty ? order->unjudged : 0;
    order->until_probe = order->sparse_streak = 0;
    order->writes_zeroes |= result.finding == PH_FOUND_ZEROED;
    density->written += result.bytes;
    density->peak_written = ph_max(density->peak_written, density->written);
}

static void note_unjudged(struct ph_density_order *order, size_t huge_bytes) {
    order->unjudged += huge_bytes;
    order->penalty += huge_bytes / UNJUDGED_PER_PROBED;
}

static void note_sparse(struct ph_density *density, struct ph_density_order *order,
                        size_t huge_bytes) {
    const size_t penalty = (huge_bytes + order->unjudged) * WRITTEN_PER_WASTED;
    order->unjudged = 0;
    order->writes_zeroes = false;
    order->penalty += penalty;
    order->until_probe = (PH_PROBE_DELAY << order->sparse_streak) - PH_PROBE_DELAY;
    order->sparse_streak = (uint8_t)ph_min(order->sparse_streak + 1U, MAX_SPARSE_STREAK);
    /* Older kernels do not take the waste back, so other orders may not waste as much again. */
    density->written = ph_excess(density->written, penalty);
    density->peak_written = ph_excess(density->peak_written, penalty);
}

void ph_density_note_probe(struct ph_density *density, struct ph_probe_result result) {
    const size_t index = order_of(result.block_size);
    struct ph_density_order *order = &density->orders[index];
    if (ph_density_shows_sparse(density, result))
        note_sparse(density, order, result.huge_bytes);
    else if (result.finding == PH_FOUND_BLANK)
        note_unjudged(order, result.huge_bytes);
    else
        note_dense(density, order, result);
    order->was_probed = true;
    const bool dense = result.finding != PH_FOUND_BLANK && !order->penalty;
    predict(density, index, dense);

    /* Small blocks are dense however little of each is used, so they say nothing of others. */
    if (index == SMALL_ORDER)
        return;
    const size_t end = ph_min(index + NEAR_ORDERS + 1, PH_DENSITY_ORDERS);
    for (size_t near = index - NEAR_ORDERS; near < end; near++)
        if (!density->orders[near].was_probed)
            predict(density, near, dense);
}

void ph_density_note_growth(struct ph_density *density, size_t bytes, bool dense) {
    /* One request says little about those that follow, so it may not outweigh the history. */
    const size_t weight = ph_min(bytes, WINDOW / 8);
    density->dense_lately -= density->dense_lately * weight / WINDOW;
    density->dense_lately += dense ? weight : 0;
}

void ph_density_note_free(struct ph_density *density, size_t bytes, size_t heap_bytes) {
    density->written = ph_excess(density->written, bytes);
    density->refill_level = ph_density_predicts_dense(density, bytes)
                                ? ph_max(density->refill_level, heap_bytes + bytes)
                                : ph_excess(density->refill_level, bytes);
}

void ph_density_note_move(struct ph_density *density, size_t bytes) {
    density->refill_level = ph_excess(density->refill_level, bytes);
}

bool ph_density_predicts_dense(const struct ph_density *density, size_t block_size) {
    const size_t index = order_of(block_size);
    return dense_orders(density) >> index & 1 ||
           (index == SMALL_ORDER && !density->orders[index].was_probed);
}

bool ph_density_wants_probe(struct ph_density *density, size_t block_size, size_t bytes) {
    /* A short range adds too little to `written` to be worth confirming. */
    if (ph_density_predicts_dense(density, block_size))
        return bytes >= PH_PROBE_DELAY;
    struct ph_density_order *order = &density->orders[order_of(block_size)];
    order->until_probe = ph_excess(order->until_probe, bytes);
    return !order->until_probe;
}

size_t ph_density_max_unconfirmed(const struct ph_density *density, size_t other_bytes) {
    /* Pages that only replace dense blocks which were freed cannot raise the process's peak. */
    const size_t freed =
        ph_min(ph_excess(density->refill_level, other_bytes), density->peak_written);
    return PH_UNCONFIRMED_BASE + density->peak_written / WRITTEN_PER_WASTED + freed;
}

bool ph_density_fills_chunks(const struct ph_density *density, size_t heap_bytes) {
    return heap_bytes >= SMALL_HEAP && density->dense_lately >= WINDOW / 2;
}
