// A program that calls malloc and never free. It is only for PHALLOC_GC=collect.

#include "blocks.hpp"

#include <algorithm>

namespace {

// Keeps 50 MB of blocks, replacing them at random until it has leaked 10 GB.
void leak(State &state) {
    constexpr size_t live = 50'000'000, leaked = 10'000'000'000;
    constexpr size_t smallest = 16, largest = 1024;
    // Without a collector, stop long before the machine runs out.
    constexpr size_t hopeless = 1024 * MiB;

    timed(state, [] {
        std::vector<char *> blocks(live / ((smallest + largest) / 2));
        Random random;
        auto make_block = [&] { return new_sized_block(random.between(smallest, largest)); };
        std::ranges::generate(blocks, make_block);
        for (size_t round = 0; round < leaked / live; round++) {
            for (size_t step = 0; step < blocks.size(); step++) {
                char *&block = blocks[random.below(blocks.size())];
                if (stored_size(block) > largest || block[stored_size(block) - 1] != 1)
                    errx(EXIT_FAILURE, "a live block has changed");
                block = make_block();
            }
            if (peak_resident_bytes() > hopeless)
                errx(EXIT_FAILURE, "the leaked blocks are not being reclaimed");
        }
    });
    report(state, "bytes", peak_resident_bytes());
}

const Workload workload("gc/leak-10G", leak);

} // namespace
