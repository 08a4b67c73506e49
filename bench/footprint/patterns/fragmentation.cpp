// Live blocks that waste the memory around them: by rounding, by resizing, or by outliving their
// neighbours.

#include "pattern.hpp"

#include <deque>

namespace {

// Resizes a filled block, and fills whatever it gains.
char *resized(char *block, size_t old_size, size_t size) {
    block = checked(realloc(block, size));
    if (size > old_size)
        memset(block + old_size, 1, size - old_size);
    return block;
}

void keep_filled(size_t count, size_t size) {
    repeat(count, [=] { new_filled_block(size); });
}

// A cache of 64 MiB evicts at random, while the size of new entries changes step by step.
void drift(std::initializer_list<size_t> sizes) {
    constexpr size_t capacity = 64 * MiB;
    std::deque<char *> entries;
    Random random;
    size_t held = 0;
    for (size_t typical : sizes)
        repeat(capacity / typical, [&] {
            entries.push_back(new_sized_block(random.between(typical * 3 / 4, typical * 5 / 4)));
            for (held += stored_size(entries.back()); held > capacity; entries.pop_back()) {
                std::swap(entries[random.below(entries.size())], entries.back());
                held -= stored_size(entries.back());
                free(entries.back());
            }
        });
}

// The holes among small survivors are of no use to the larger blocks that follow.
void survivors_then_larger() {
    for (size_t size = 64; size <= 16 * KiB; size *= 4)
        Batch(64 * MiB, size, size).keep_one_in(200);
}

// Strings that grow side by side, so that none can simply extend.
void grow_together(size_t count, size_t step, size_t final_size) {
    const Batch strings(count, [=] { return new_filled_block(step); });
    for (size_t size = step; size < final_size; size += step)
        for (char *&string : strings.blocks)
            string = resized(string, size, size + step);
}

void grow_by_doubling() {
    repeat(3, [] {
        char *array = new_filled_block(KiB);
        for (size_t size = KiB; size < 128 * MiB; size *= 2)
            array = resized(array, size, 2 * size);
        free(array);
    });
}

// Buffers are filled, then cut down to what is worth keeping.
void shrink(size_t count, size_t size, size_t kept) {
    repeat(count, [=] { resized(new_filled_block(size), size, kept); });
}

void aligned_between_survivors() {
    repeat(3, [] {
        Batch(100, [] {
            keep_filled(20, 100);
            return touch_pages(new_aligned_block(2 * MiB, MiB), MiB);
        }).free_all();
    });
}

void aligned_small_blocks() {
    repeat(4000, [] { memset(new_aligned_block(64 * KiB, 1000), 1, 1000); });
}

const Pattern patterns[] = {
    {"fragmentation/drift-up",
     [] {
         drift({100, 200, 400, 800, 1600, 3200, 6400, 12800});
     }},
    {"fragmentation/drift-down",
     [] {
         drift({200'000, 50'000, 12'000, 3000, 800, 200});
     }},
    {"fragmentation/small-survivors", [] { Batch(192 * MiB, 32, 512).keep_one_in(500); }},
    {"fragmentation/medium-survivors", [] { Batch(192 * MiB, 4 * KiB, 32 * KiB).keep_one_in(3); }},
    {"fragmentation/survivors-then-larger", survivors_then_larger},
    {"fragmentation/eight-bytes", [] { keep_filled(8'000'000, 8); }},
    {"fragmentation/twenty-four-bytes", [] { keep_filled(4'000'000, 24); }},
    {"fragmentation/just-over-a-page", [] { keep_filled(32'000, 4 * KiB + 16); }},
    {"fragmentation/just-over-256K", [] { keep_filled(600, 256 * KiB + 16); }},
    {"fragmentation/realloc-by-8", [] { grow_together(20'000, 8, 2600); }},
    {"fragmentation/realloc-by-pages", [] { grow_together(300, 4 * KiB, 400 * KiB); }},
    {"fragmentation/realloc-doubling", grow_by_doubling},
    {"fragmentation/shrink-to-32", [] { shrink(10'000, 64 * KiB, 32); }},
    {"fragmentation/shrink-by-half", [] { shrink(3000, 64 * KiB, 33 * KiB); }},
    {"fragmentation/shrink-large", [] { shrink(50, 4 * MiB, 2100 * KiB); }},
    {"fragmentation/aligned-between-survivors", aligned_between_survivors},
    {"fragmentation/aligned-small", aligned_small_blocks},
};

} // namespace
