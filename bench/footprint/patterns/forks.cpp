// Forked workers. Whatever an allocator keeps or copies for one process, it does for each.

#include "pattern.hpp"

namespace {

void big_jobs() {
    in_workers(4, [](size_t) { fill_and_empty(3, 120 * MiB, 40 * MiB, 40 * MiB); });
}

void many_small_jobs() {
    in_workers(32, [](size_t) { fill_and_empty(3, 7 * MiB, 64, 256 * KiB); });
}

// What the parent has kept for reuse is copied by each worker that reuses it.
void after_hot_parent() {
    fill_and_empty(4, 96 * MiB, KiB, 64 * KiB);
    in_workers(8, [](size_t) { const Batch state(4 * MiB, 32, 8 * KiB); });
}

// A worker's new blocks may go in the holes of pages that it shares with the others.
void holes_in_shared_heap() {
    const Batch shared(96 * MiB, 32, 512);
    free_every(shared.blocks, 16);
    in_workers(8, [](size_t) { const Batch state(3 * MiB, 32, 512); });
}

const Pattern patterns[] = {
    {"forks/big-jobs", big_jobs},
    {"forks/many-small-jobs", many_small_jobs},
    {"forks/after-hot-parent", after_hot_parent},
    {"forks/holes-in-shared-heap", holes_in_shared_heap},
};

} // namespace
