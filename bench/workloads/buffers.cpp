// Speed of blocks beyond the small classes, and of realloc and calloc.

#include "blocks.hpp"

#include <array>

namespace {

void mid_size(State &state, size_t threads) {
    timed_churn(state, threads, 1024, 600'000, [](Random &random) {
        size_t size = random.skewed(1 * KiB, 256 * KiB);
        return touch_pages(new_block(size), size);
    });
}

void large(State &state, size_t threads) {
    timed_churn(state, threads, 16, 56,
                [](Random &random) { return new_filled_block(random.skewed(1 * MiB, 32 * MiB)); });
}

// Zeroed objects and tables, each then written in every page.
void zeroed(State &state, size_t threads) {
    timed_churn(state, threads, 256, 32'000, [](Random &random) {
        size_t size = random.skewed(16, 256 * KiB);
        char *block = touch_pages(checked(calloc(1, size)), size);
        if (block[1] != 0)
            errx(EXIT_FAILURE, "calloc returned memory that is not zero");
        return block;
    });
}

struct Buffer {
    char *bytes = nullptr;
    size_t size = 0;

    void append(size_t more) {
        bytes = checked(realloc(bytes, size + more));
        memset(bytes + size, 1, more);
        size += more;
    }

    void clear() {
        free(bytes);
        *this = {};
    }
};

// Many strings built side by side, each reallocated for every piece, to a few KiB on average.
void realloc_strings(State &state, size_t threads) {
    timed_on_threads(state, threads, 4'000'000, [](size_t thread, size_t share) {
        Random random(thread);
        std::array<Buffer, 256> strings;
        for (size_t step = 0; step < share; step++) {
            Buffer &string = strings[random.below(strings.size())];
            if (random.below(64) == 0)
                string.clear();
            string.append(random.between(1, 64));
        }
        for (Buffer &string : strings)
            string.clear();
    });
}

// One array that grows by half whenever it is full.
void realloc_huge(State &state) {
    timed(state, [] {
        Buffer array;
        while (array.size < 128 * MiB)
            array.append(array.size / 2 + page_size);
        array.clear();
    });
}

const Workload workloads[] = {
    {"mid-size", {1, 2, 8}, mid_size}, {"large", {1, 2, 8}, large},
    {"calloc", {1, 2, 8}, zeroed},     {"realloc-strings", {1, 2, 8}, realloc_strings},
    {"realloc-huge", realloc_huge},
};

} // namespace
