#include "policies/heap/density.h"

#include "policies/heap/page_cost.h"

#define WINDOW (2 * PH_CHUNK_SIZE)

/* Below this, the unused part of the last huge page would be a large share of the process. */
#define SMALL_HEAP (6 * PH_MIB)

enum {
    MAX_STREAK = 4,
    /* A verdict also speaks for orders this near that have none yet: growing arrays never repeat.
     */
    NEAR_ORDERS = 2,
};

static size_t order_of(size_t block_size) {
    return ph_min(ph_log2(block_size), PH_DENSITY_ORDERS - 1);
}

/* Enough for any one block of the order, with the slices that round it up. */
static size_t unit_of_credit(size_t order) {
    return ((size_t)2 << order) + PH_CHUNK_SIZE;
}

void ph_density_note_verdict(struct ph_density *density, size_t block_size, bool dense) {
    const size_t index = order_of(block_size);
    struct ph_density_order *order = &density->orders[index];
    order->streak = dense ? (uint8_t)ph_min(order->streak + 1U, MAX_STREAK) : 0;
    order->credit = dense ? unit_of_credit(index) << order->streak : 0;
    order->wait = dense ? 0 : (PH_MIB << order->misses) - PH_MIB;
    order->misses = dense ? 0 : (uint8_t)ph_min(order->misses + 1U, MAX_STREAK);
    order->judged = true;

    const size_t end = ph_min(index + NEAR_ORDERS + 1, PH_DENSITY_ORDERS);
    for (size_t near = ph_excess(index, NEAR_ORDERS); near < end; near++)
        if (!density->orders[near].judged)
            density->orders[near].credit = dense ? unit_of_credit(ph_max(near, index)) : 0;
}

bool ph_density_wants_probe(struct ph_density *density, size_t block_size, size_t bytes) {
    struct ph_density_order *order = &density->orders[order_of(block_size)];
    order->wait = ph_excess(order->wait, bytes);
    return !order->wait;
}

bool ph_density_runs_low(const struct ph_density *density, size_t block_size) {
    const size_t index = order_of(block_size);
    return density->orders[index].credit < unit_of_credit(index);
}

bool ph_density_trust(struct ph_density *density, size_t block_size, size_t bytes) {
    struct ph_density_order *order = &density->orders[order_of(block_size)];
    if (order->credit < bytes)
        return false;
    order->credit -= bytes;
    return true;
}

void ph_density_note_growth(struct ph_density *density, size_t bytes, bool dense) {
    /* No one request may outweigh the history: it says little about those that follow. */
    const size_t weight = ph_min(bytes, WINDOW / 8);
    density->dense_lately -= density->dense_lately * weight / WINDOW;
    density->dense_lately += dense ? weight : 0;
}

bool ph_density_fills_chunks(const struct ph_density *density, size_t heap_bytes) {
    return heap_bytes >= SMALL_HEAP && density->dense_lately >= WINDOW / 2;
}
