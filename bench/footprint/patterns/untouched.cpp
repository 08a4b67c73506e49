// Blocks of which the program touches only a part. They punish prefaulting, huge pages, and a
// calloc that writes zeroes.

#include "pattern.hpp"

namespace {

// A block of which only the first `head` and the last `tail` bytes are written.
char *new_block_with_ends(size_t size, size_t head, size_t tail) {
    char *block = checked(malloc(size));
    memset(block, 1, head);
    memset(block + size - tail, 1, tail);
    return block;
}

void keep_blocks_with_ends(size_t count, size_t size, size_t head, size_t tail) {
    repeat(count, [=] { new_block_with_ends(size, head, tail); });
}

// A zeroed table with `entries` bytes set at random places.
char *new_sparse_table(Random &random, size_t size, size_t entries) {
    char *table = checked(calloc(1, size));
    repeat(entries, [&] { table[random.below(size)] = 1; });
    return table;
}

void replace_sparse_tables(size_t count, size_t size, size_t entries) {
    Random random;
    const Batch tables(count, [&] { return new_sparse_table(random, size, entries); });
    repeat(3, [&] {
        for (char *&table : tables.blocks) {
            free(table);
            table = new_sparse_table(random, size, entries);
        }
    });
}

void sometimes_filled() {
    Random random;
    repeat(400, [&] { new_block_with_ends(MiB, random.below(4) == 0 ? MiB : 512, 0); });
}

// Files in memory, each with a header, an index in the middle, and a trailer.
void ends_and_middle() {
    constexpr size_t size = 4 * MiB, part = 192 * KiB;
    repeat(100, [] { memset(new_block_with_ends(size, part, part) + (size - part) / 2, 1, part); });
}

// The first fibers recurse deeply, and the many that follow do not.
void deep_then_shallow_stacks() {
    keep_blocks_with_ends(32, MiB, 0, MiB);
    keep_blocks_with_ends(500, MiB, 0, 16 * KiB);
}

// Each run of filled blocks suggests that the longer run after it will be filled too.
void filled_in_runs() {
    repeat(8, [] {
        keep_blocks_with_ends(2, 4 * MiB, 4 * MiB, 0);
        keep_blocks_with_ends(12, 4 * MiB, 512, 0);
    });
}

// One filled block of each size, then several of that size that are only reserved.
void every_order() {
    for (size_t size = 64 * KiB; size <= 32 * MiB; size *= 2) {
        free(new_filled_block(size));
        keep_blocks_with_ends(6, size, 512, 0);
    }
}

// Each connection has small filled objects, and a buffer that has held only a short request.
void connection_buffers() {
    repeat(6000, [] {
        keep_blocks_with_ends(12, 300, 300, 0);
        new_block_with_ends(64 * KiB, 200, 0);
    });
}

// Images of which only a strip at the left of each row is drawn.
void strided_rows() {
    constexpr size_t size = 8 * MiB, row = 32 * KiB;
    repeat(48, [] {
        char *image = checked(malloc(size));
        for (size_t offset = 0; offset < size; offset += row)
            memset(image + offset, 1, 2 * KiB);
    });
}

void huge_table() {
    Random random;
    const Batch records(32 * MiB, 32, 256);
    new_sparse_table(random, 1024 * MiB, 2000);
}

// A few filled buffers are freed first, so calloc finds written memory.
void calloc_after_filled() {
    Random random;
    repeat(40, [&] {
        fill_and_empty(1, 8 * MiB, 2 * MiB, 2 * MiB);
        repeat(4, [&] { new_sparse_table(random, 2 * MiB, 4); });
    });
}

const Pattern patterns[] = {
    {"untouched/fiber-stacks", [] { keep_blocks_with_ends(1000, MiB, 0, 64 * KiB); }},
    {"untouched/small-stacks", [] { keep_blocks_with_ends(3000, 128 * KiB, 0, 16 * KiB); }},
    {"untouched/deep-then-shallow-stacks", deep_then_shallow_stacks},
    {"untouched/header-and-trailer", [] { keep_blocks_with_ends(400, MiB, 64 * KiB, 64 * KiB); }},
    {"untouched/ends-and-middle", ends_and_middle},
    {"untouched/half-filled", [] { keep_blocks_with_ends(100, 3 * MiB, 1536 * KiB, 0); }},
    {"untouched/sometimes-filled", sometimes_filled},
    {"untouched/filled-in-runs", filled_in_runs},
    {"untouched/every-order", every_order},
    {"untouched/connection-buffers", connection_buffers},
    {"untouched/strided-rows", strided_rows},
    {"untouched/huge-table", huge_table},
    {"untouched/calloc-large-reused", [] { replace_sparse_tables(48, 8 * MiB, 128); }},
    {"untouched/calloc-medium-reused", [] { replace_sparse_tables(1500, 192 * KiB, 2); }},
    {"untouched/calloc-after-filled", calloc_after_filled},
};

} // namespace
