#include "policies/heap/density.h"

#include "policies/heap/page_cost.h"

/* The growth that dense_lately describes: enough to show how the next chunk will be used. */
#define WINDOW (2 * PH_CHUNK_SIZE)

/* Below this, the unused part of the last huge page would be a large share of the process. */
#define SMALL_HEAP (6 * PH_MIB)

enum {
    /* Each probed block stays on small pages. This keeps those blocks a small share of all. */
    UNITS_PER_PROBE = 4,
    /*
     * A probe costs the program a second fault on each probed page, so the wait for the next one
     * doubles with each sparse result, this many times.
     */
    MAX_SPARSE_STREAK = 4,
    /* A result also holds for unprobed orders this near, since a growing array repeats no size. */
    NEAR_ORDERS = 2,
};

static size_t order_of(size_t block_size) {
    return ph_min(ph_log2(block_size), PH_DENSITY_ORDERS - 1);
}

/* Returns enough credit for any one block of the order, with the slices that round it up. */
static size_t unit_of_credit(size_t order) {
    return ((size_t)2 << order) + PH_CHUNK_SIZE;
}

void ph_density_note_probe(struct ph_density *density, size_t block_size, bool dense) {
    const size_t index = order_of(block_size);
    struct ph_density_order *order = &density->orders[index];
    if (dense) {
        *order = (struct ph_density_order){.credit = UNITS_PER_PROBE * unit_of_credit(index)};
    } else {
        order->credit = 0;
        order->until_probe = (PH_MIB << order->sparse_streak) - PH_MIB;
        order->sparse_streak = (uint8_t)ph_min(order->sparse_streak + 1U, MAX_SPARSE_STREAK);
    }
    order->was_probed = true;

    const size_t end = ph_min(index + NEAR_ORDERS + 1, PH_DENSITY_ORDERS);
    for (size_t near = ph_excess(index, NEAR_ORDERS); near < end; near++)
        if (!density->orders[near].was_probed)
            density->orders[near].credit = dense ? unit_of_credit(ph_max(near, index)) : 0;
}

bool ph_density_spend_credit(struct ph_density *density, size_t block_size, size_t bytes) {
    struct ph_density_order *order = &density->orders[order_of(block_size)];
    if (order->credit < bytes)
        return false;
    order->credit -= bytes;
    return true;
}

bool ph_density_wants_probe(struct ph_density *density, size_t block_size, size_t bytes) {
    struct ph_density_order *order = &density->orders[order_of(block_size)];
    order->until_probe = ph_excess(order->until_probe, bytes);
    return !order->until_probe;
}

bool ph_density_runs_low(const struct ph_density *density, size_t block_size) {
    const size_t index = order_of(block_size);
    return density->orders[index].credit < unit_of_credit(index);
}

void ph_density_note_growth(struct ph_density *density, size_t bytes, bool dense) {
    /* One request says little about those that follow, so it may not outweigh the history. */
    const size_t weight = ph_min(bytes, WINDOW / 8);
    density->dense_lately -= density->dense_lately * weight / WINDOW;
    density->dense_lately += dense ? weight : 0;
}

bool ph_density_fills_chunks(const struct ph_density *density, size_t heap_bytes) {
    return heap_bytes >= SMALL_HEAP && density->dense_lately >= WINDOW / 2;
}
