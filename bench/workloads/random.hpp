// Seeded random numbers that cost a few cycles, so that a loop times the allocator and not them.

#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

class Random {
  public:
    explicit Random(size_t seed = 0) : state((2 * seed + 1) * multiplier) {}

    // Uniform in [0, limit), for a limit of at most 2^32.
    size_t below(size_t limit) {
        state *= multiplier;
        return (state >> 32) * limit >> 32;
    }

    // Uniform in [low, high].
    size_t between(size_t low, size_t high) {
        return low + below(high - low + 1);
    }

    // In [low, high), both powers of two. Each doubling is as likely as any other, so small sizes
    // are common and large ones rare, as in real programs.
    size_t skewed(size_t low, size_t high) {
        size_t floor = low << below(static_cast<size_t>(std::countr_zero(high / low)));
        return floor + below(floor);
    }

    template <typename Item> void shuffle(std::span<Item> items) {
        for (size_t count = items.size(); count > 1; count--)
            std::swap(items[count - 1], items[below(count)]);
    }

  private:
    // A multiplicative congruential generator: only the high half of its state is good.
    static constexpr uint64_t multiplier = 0xd1342543de82ef95;
    uint64_t state;
};
