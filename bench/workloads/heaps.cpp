// Speed over the life of a large heap of small blocks: growing, ageing, forking and tearing down.

#include "blocks.hpp"

namespace {

constexpr size_t smallest = 16;
constexpr size_t largest = 256;

struct Node {
    Node *next;
    size_t size;
};

Node *build_list(size_t seed, size_t length) {
    Random random(seed);
    Node *head = nullptr;
    for (size_t index = 0; index < length; index++) {
        size_t size = random.between(smallest, largest);
        head = new (new_block(size)) Node{head, size};
    }
    return head;
}

void walk(const Node *node) {
    size_t total = 0;
    for (; node != nullptr; node = node->next)
        total += node->size;
    benchmark::DoNotOptimize(total);
}

// From nothing to about 400 MB.
void growth(State &state, size_t threads) {
    timed_on_threads(state, threads, 3'000'000, [](size_t thread, size_t share) {
        benchmark::DoNotOptimize(build_list(thread, share));
    });
}

// A list built in the holes left by freeing nine blocks in ten at random. The walks show how well
// the allocator placed it.
void aged(State &state) {
    Blocks blocks = arranged(build_heap(192 * MiB, smallest, largest), Order::random);
    size_t freed = blocks.size() - thin_out(blocks, 10).size();
    timed(state, [=] {
        const Node *list = build_list(0, freed);
        for (int pass = 0; pass < 3; pass++)
            walk(list);
    });
}

template <Order order> void teardown(State &state) {
    Blocks blocks = arranged(build_heap(384 * MiB, smallest, largest), order);
    timed(state, [=] {
        for (char *block : blocks)
            consume(block);
    });
}

// From the fork to the child's exit.
void fork_free(State &state) {
    Blocks blocks = build_heap(384 * MiB, smallest, largest);
    timed(state, [=] { in_child([=] { free_every(blocks, 8); }); });
}

const Workload workloads[] = {
    {"growth", {1, 2, 8}, growth},
    {"aged", aged},
    {"teardown-ordered", teardown<Order::allocation>},
    {"teardown-random", teardown<Order::random>},
    {"fork-free", fork_free},
};

} // namespace
