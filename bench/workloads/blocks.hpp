// How workloads obtain, use and give up blocks, one at a time and as whole heaps.

#pragma once

#include "harness.hpp"
#include "random.hpp"

#include <err.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

// The step at which memory is touched and counted: the smallest page that Linux uses.
constexpr size_t page_size = 4 * KiB;

inline char *checked(void *block) {
    if (block == nullptr)
        errx(EXIT_FAILURE, "out of memory");
    return static_cast<char *>(block);
}

// A block written at both ends, which costs far less than allocating it.
inline char *new_block(size_t size) {
    char *block = checked(malloc(size));
    block[0] = block[size - 1] = 1;
    benchmark::DoNotOptimize(block);
    return block;
}

inline char *new_filled_block(size_t size) {
    return static_cast<char *>(memset(checked(malloc(size)), 1, size));
}

inline char *new_aligned_block(size_t alignment, size_t size) {
    void *block = nullptr;
    return checked(posix_memalign(&block, alignment, size) == 0 ? block : nullptr);
}

// A filled block that starts with its size.
inline char *new_sized_block(size_t size) {
    return static_cast<char *>(memcpy(new_filled_block(size), &size, sizeof size));
}

// Reads a block for the last time and frees it.
inline void consume(char *block) {
    char first = block[0];
    benchmark::DoNotOptimize(first);
    free(block);
}

// Writes a byte in every page of a block.
inline char *touch_pages(char *block, size_t size) {
    for (size_t offset = 0; offset < size; offset += page_size)
        block[offset] = 1;
    return block;
}

// Live blocks that are replaced at random, which gives them geometrically distributed lifetimes.
class Pool {
  public:
    explicit Pool(size_t capacity) : slots(capacity) {}
    Pool(const Pool &) = delete;
    ~Pool() {
        for (char *block : slots)
            free(block);
    }

    template <typename Make> void churn(size_t seed, size_t steps, Make make_block) {
        Random random(seed);
        const std::span<char *> blocks = slots;
        for (size_t step = 0; step < steps; step++) {
            char *&slot = blocks[random.below(blocks.size())];
            if (slot != nullptr)
                consume(slot);
            slot = make_block(random);
        }
    }

  private:
    std::vector<char *> slots;
};

// Times a pool on each thread. The threads divide the live blocks as well as the steps.
template <typename Make>
void timed_churn(State &state, size_t threads, size_t live_blocks, size_t steps, Make make_block) {
    timed_on_threads(state, threads, steps, [=](size_t thread, size_t share) {
        Pool(live_blocks / threads).churn(thread, share, make_block);
    });
}

using Blocks = std::span<char *>;

// Allocates about `bytes` in filled blocks of `smallest` to `largest` bytes, each starting with
// its size. The list of them lies outside the allocator's heap.
inline Blocks build_heap(size_t bytes, size_t smallest, size_t largest) {
    size_t count = bytes / ((smallest + largest) / 2);
    Blocks blocks(static_cast<char **>(map_memory(count * sizeof(char *), MAP_PRIVATE)), count);
    Random random(bytes);
    for (char *&block : blocks)
        block = new_sized_block(random.between(smallest, largest));
    return blocks;
}

inline size_t stored_size(const char *block) {
    size_t size;
    memcpy(&size, block, sizeof size);
    return size;
}

enum class Order { allocation, random };

inline Blocks arranged(Blocks blocks, Order order) {
    if (order == Order::random)
        Random().shuffle(blocks);
    return blocks;
}

// Frees all but a random one in `one_in` of the blocks, and returns those.
inline Blocks thin_out(Blocks blocks, size_t one_in) {
    Random random(one_in);
    size_t kept = 0;
    for (char *block : blocks) {
        if (random.below(one_in) == 0)
            blocks[kept++] = block;
        else
            free(block);
    }
    return blocks.first(kept);
}

// Leaves the list unwritten, so that a forked child copies only what the allocator writes.
inline void free_every(Blocks blocks, size_t stride) {
    for (size_t index = 0; index < blocks.size(); index += stride)
        free(blocks[index]);
}
