// The memory suite. Each workload reports its result in the counter `bytes`; its time is ignored.

#include "blocks.hpp"

#include <algorithm>
#include <barrier>
#include <chrono>
#include <thread>

namespace {

// The whole process, after a pause in which an allocator with a thread or timer can act.
size_t resident_when_idle() {
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    return mapped_bytes("Rss:");
}

// The least that any allocator could keep resident, given where this one put the blocks.
size_t bytes_in_pages_holding(Blocks blocks) {
    std::ranges::sort(blocks);
    size_t pages = 0;
    uintptr_t first_uncounted = 0;
    for (char *block : blocks) {
        auto address = reinterpret_cast<uintptr_t>(block);
        uintptr_t end = (address + stored_size(block) - 1) / page_size + 1;
        pages += end - std::max(address / page_size, first_uncounted);
        first_uncounted = end;
    }
    return pages * page_size;
}

// Phases that each use larger blocks than the last and leave a tenth of them behind. The peak
// shows whether memory freed at one size serves another.
void peak(State &state) {
    timed(state, [] {
        for (size_t size = 64; size <= 64 * KiB; size *= 4)
            thin_out(build_heap(64 * MiB, size / 2, size * 2), 10);
    });
    report(state, "bytes", peak_resident_bytes());
}

// Keeps one block in twenty of 500 MB, then makes no further call.
template <size_t mean_size, Order order> void spike(State &state) {
    timed(state, [&] {
        Blocks blocks = arranged(build_heap(500'000'000, 16, 2 * mean_size - 16), order);
        Blocks survivors = thin_out(blocks, 20);
        report(state, "bytes", resident_when_idle() - blocks.size_bytes());
        report(state, "survivor_page_bytes", bytes_in_pages_holding(survivors));
    });
}

void fork_copied(State &state) {
    constexpr size_t heap_bytes = 512 * MiB;
    Blocks blocks = build_heap(heap_bytes, 16, 256);
    time_copying_in_child(state, heap_bytes, [=] { free_every(blocks, 8); });
}

// A zeroed GiB with 256 entries in use.
void sparse(State &state) {
    timed(state, [&] {
        constexpr size_t size = 1024 * MiB;
        char *table = checked(calloc(1, size));
        Random random;
        for (int entry = 0; entry < 256; entry++)
            table[random.below(size)] = 1;
        report(state, "bytes", resident_when_idle());
        free(table);
    });
}

// A pool of workers that have each done a little work, hold a few blocks, and wait.
void idle_threads(State &state) {
    constexpr size_t workers = 256;
    std::barrier everyone(workers + 1);
    auto make_block = [](Random &random) { return new_filled_block(random.skewed(16, 4 * KiB)); };
    timed(state, [&] {
        on_threads(workers + 1, [&](size_t thread) {
            Pool held(16);
            held.churn(thread, 16, make_block);
            Pool(256).churn(thread, 2000, make_block);
            everyone.arrive_and_wait();
            if (thread == 0)
                report(state, "bytes", resident_when_idle());
            everyone.arrive_and_wait();
        });
    });
}

const Workload workloads[] = {
    {"memory/peak", peak},
    {"memory/spike-512-ordered", spike<512, Order::allocation>},
    {"memory/spike-512-random", spike<512, Order::random>},
    {"memory/spike-128-random", spike<128, Order::random>},
    {"memory/spike-64-ordered", spike<64, Order::allocation>},
    {"memory/fork-copied", fork_copied},
    {"memory/sparse", sparse},
    {"memory/idle-threads", idle_threads},
};

} // namespace
