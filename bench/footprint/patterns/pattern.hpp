// What the footprint patterns share: registration, lists of blocks, and threads that go to sleep.
//
// A pattern is the work of a program that then stays alive. Whatever it has not freed is live.

#pragma once

#include "../../workloads/blocks.hpp"

#include <algorithm>
#include <functional>

using Work = std::function<void()>;
using NumberedWork = std::function<void(size_t number)>;

// A few small blocks, as for a line of a log.
void heartbeat();

// Defining one of these registers a pattern. Its light work is done ten times a second.
struct Pattern {
    Pattern(const char *name, Work work, Work light_work = heartbeat);

    const char *name;
    Work work, light_work;
};

// Blocks that are made one after another. The list of them lies outside the allocator's heap, and
// the destructor releases only that list.
class Batch {
  public:
    template <typename Make>
    Batch(size_t count, Make make_block)
        : blocks(static_cast<char **>(map_memory(count * sizeof(char *), MAP_PRIVATE)), count) {
        std::ranges::generate(blocks, make_block);
    }
    // About `bytes` in filled blocks of `smallest` to `largest` bytes.
    Batch(size_t bytes, size_t smallest, size_t largest)
        : blocks(build_heap(bytes, smallest, largest)) {}
    Batch(const Batch &) = delete;
    ~Batch() {
        munmap(blocks.data(), blocks.size_bytes());
    }

    void free_all(Order order = Order::allocation) const {
        free_every(arranged(blocks, order), 1);
    }
    // Frees all but a random one in `one_in` of the blocks.
    void keep_one_in(size_t one_in) const {
        thin_out(blocks, one_in);
    }

    const Blocks blocks;
};

inline void repeat(size_t times, const Work &work) {
    for (size_t time = 0; time < times; time++)
        work();
}

inline void fill_and_empty(size_t rounds, size_t bytes, size_t smallest, size_t largest) {
    repeat(rounds, [=] { Batch(bytes, smallest, largest).free_all(); });
}

// Calls `use` with sizes from 16 bytes to `largest`, each about an eighth more than the last.
inline void for_each_size(size_t largest, const NumberedWork &use) {
    for (size_t size = 16; size <= largest; size += std::max<size_t>(16, size / 8))
        use(size);
}

enum class Start { at_once, in_turn };

// Runs `work` on new threads, which then sleep for ever. Returns when all have done it.
void on_sleeping_threads(size_t threads, Start start, const NumberedWork &work);

// Runs `work` in forked workers, one at a time. They stay, and obey the same commands as this
// process.
void in_workers(size_t workers, const NumberedWork &work);
