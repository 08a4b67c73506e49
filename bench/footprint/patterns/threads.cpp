// Many threads, most of which end asleep. These punish memory that only one thread can use.

#include "pattern.hpp"

#include <array>
#include <barrier>
#include <thread>

namespace {

void take_turns(size_t threads, size_t smallest, size_t largest) {
    on_sleeping_threads(threads, Start::in_turn,
                        [=](size_t) { Batch(8 * MiB, smallest, largest).keep_one_in(50); });
}

void each_size_once() {
    on_sleeping_threads(500, Start::in_turn, [](size_t) {
        for_each_size(256 * KiB,
                      [](size_t size) { repeat(2, [=] { free(new_filled_block(size)); }); });
    });
}

void one_block_of_each_size() {
    on_sleeping_threads(400, Start::in_turn,
                        [](size_t) { for_each_size(2 * KiB, new_filled_block); });
}

void work_hard(size_t thread) {
    Random random(thread);
    repeat(12, [&] {
        Batch(400, [&] { return new_filled_block(random.skewed(16, 64 * KiB)); }).free_all();
    });
}

void large_buffers_in_turn() {
    on_sleeping_threads(48, Start::in_turn,
                        [](size_t) { fill_and_empty(4, 6 * MiB, 300 * KiB, 2 * MiB); });
}

// The light work that follows is on the main thread, which has none of this memory.
void hot_loops_then_asleep() {
    on_sleeping_threads(4, Start::at_once,
                        [](size_t) { fill_and_empty(8, 32 * MiB, 256, 64 * KiB); });
}

// Each owner allocates and goes to sleep, and the main thread frees its blocks.
void owners_asleep() {
    repeat(16, [] {
        Blocks blocks;
        on_sleeping_threads(1, Start::in_turn,
                            [&](size_t) { blocks = build_heap(32 * MiB, 32, 2 * KiB); });
        free_every(blocks, 1);
        munmap(blocks.data(), blocks.size_bytes());
    });
}

// Threads that never allocate each free blocks from all over the heap.
void scattered_frees() {
    constexpr size_t threads = 100;
    const Batch batch(160 * MiB, 16, 2 * KiB);
    const Blocks blocks = arranged(batch.blocks, Order::random);
    on_sleeping_threads(threads, Start::at_once,
                        [=](size_t thread) { free_every(blocks.subspan(thread), threads); });
}

// Pairs of threads. A producer fills the next batch of messages while its consumer frees the last.
void producers_and_consumers() {
    constexpr size_t pairs = 8, batches = 20;
    struct Queue {
        std::array<std::array<char *, 1024>, 2> halves;
        std::barrier<> exchange{2};
    };
    std::vector<Queue> queues(pairs);
    on_sleeping_threads(2 * pairs, Start::at_once, [&](size_t thread) {
        Queue &queue = queues[thread / 2];
        const bool is_producer = thread % 2 == 0;
        Random random(thread);
        for (size_t batch = 0; batch < batches; batch++) {
            const Blocks messages = queue.halves[batch % 2];
            if (is_producer)
                for (char *&message : messages)
                    message = new_filled_block(random.skewed(32, 32 * KiB));
            queue.exchange.arrive_and_wait();
            if (!is_producer)
                std::ranges::for_each(messages, consume);
        }
    });
}

// A thread for each request, eight at a time. Each leaves a few blocks behind.
void short_lived() {
    repeat(150, [] {
        std::array<std::jthread, 8> requests;
        for (std::jthread &request : requests)
            request = std::jthread([] { Batch(512 * KiB, 16, 2 * KiB).keep_one_in(100); });
    });
}

const Pattern patterns[] = {
    {"threads/turns-small", [] { take_turns(200, 64, 64); }},
    {"threads/turns-medium", [] { take_turns(100, KiB, 16 * KiB); }},
    {"threads/each-size-once", each_size_once},
    {"threads/one-block-of-each-size", one_block_of_each_size},
    {"threads/busy-at-once", [] { on_sleeping_threads(64, Start::at_once, work_hard); }},
    {"threads/busy-in-turn", [] { on_sleeping_threads(64, Start::in_turn, work_hard); }},
    {"threads/large-buffers-in-turn", large_buffers_in_turn},
    {"threads/hot-loops-then-asleep", hot_loops_then_asleep},
    {"threads/owners-asleep", owners_asleep},
    {"threads/scattered-frees", scattered_frees},
    {"threads/producers-and-consumers", producers_and_consumers},
    {"threads/short-lived", short_lived},
};

} // namespace
