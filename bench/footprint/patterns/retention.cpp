// One thread frees most of what it used. These punish an allocator that keeps freed memory.

#include "pattern.hpp"

#include <malloc.h>

namespace {

void hot_medium() {
    fill_and_empty(6, 128 * MiB, 4 * KiB, 128 * KiB);
}

void health_check() {
    heartbeat();
    consume(new_filled_block(256 * KiB));
}

// Light work that keeps leaving the thread's cache: a page of metrics, in many short strings.
void metrics_report() {
    fill_and_empty(1, 512 * KiB, 32, 2 * KiB);
}

// Each size in turn is filled and emptied often enough to deepen its bin.
void hot_every_size() {
    for_each_size(256 * KiB, [](size_t size) {
        fill_and_empty(8, std::min(1000 * size, 4 * MiB), size, size);
    });
}

// The blocks freed last, which a cache keeps, lie all over the heap.
void random_order() {
    Random random;
    Batch(300'000, [&] {
        return new_filled_block(random.skewed(16, 4 * KiB));
    }).free_all(Order::random);
}

void churn_then_shrink() {
    const Batch lasting(48 * MiB, 64, 512);
    Pool(4000).churn(
        0, 24'000, [](Random &random) { return new_filled_block(random.skewed(KiB, 256 * KiB)); });
}

// No phase can use the blocks of the one before.
void phases() {
    for (size_t size : {25 * MiB, 64 * KiB, size_t{200}, MiB, 3 * KiB})
        fill_and_empty(2, 100 * MiB, size, size);
}

// As in a language runtime, whose own heap does not come from malloc.
void then_mmap(size_t smallest, size_t largest) {
    fill_and_empty(4, 160 * MiB, smallest, largest);
    map_memory(160 * MiB, MAP_PRIVATE);
}

void trim_each_request() {
    const Batch cache(48 * MiB, 32, 512);
    on_sleeping_threads(10, Start::in_turn, [](size_t) { heartbeat(); });
    repeat(2000, [] {
        fill_and_empty(1, 64 * KiB, 16, 4 * KiB);
        malloc_trim(0);
    });
}

const Pattern patterns[] = {
    {"retention/hot-small", [] { fill_and_empty(5, 96 * MiB, 16, 256); }},
    {"retention/hot-medium", hot_medium},
    {"retention/hot-large", [] { fill_and_empty(5, 192 * MiB, MiB, 8 * MiB); }},
    {"retention/hot-modest", [] { fill_and_empty(30, 28 * MiB, 256, 16 * KiB); }},
    {"retention/hot-one-buffer", [] { fill_and_empty(6, 128 * MiB, 128 * MiB, 128 * MiB); }},
    {"retention/hot-every-size", hot_every_size},
    {"retention/batch-of-columns", [] { fill_and_empty(3, 400 * MiB, 40 * MiB, 40 * MiB); }},
    {"retention/health-check", hot_medium, health_check},
    {"retention/metrics-report", hot_medium, metrics_report},
    {"retention/random-order", random_order},
    {"retention/churn-then-shrink", churn_then_shrink},
    {"retention/phases", phases},
    {"retention/large-then-mmap", [] { then_mmap(40 * MiB, 40 * MiB); }},
    {"retention/small-then-mmap", [] { then_mmap(256, 4 * KiB); }},
    {"retention/trim-each-request", trim_each_request},
};

} // namespace
