// One point of a sweep: what an operation costs at one block size, or with one number of threads.
//
//   build/bench/run-sweep calloc-touched 300000
//   build/bench/run-sweep threads-shared 16
//
// It prints JSON, in seconds for one block. Unlike a workload, a size is timed in its steady state,
// after untimed rounds. "Touched" means that a byte is written in every page, which is timed too.

#include "blocks.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <string_view>

namespace {

double now() {
    using namespace std::chrono;
    return duration<double>(steady_clock::now().time_since_epoch()).count();
}

template <typename Work> double seconds_of(Work work) {
    double start = now();
    work();
    return now() - start;
}

struct Cost {
    double obtaining = 0, freeing = 0;
    size_t blocks = 0;
};

// A round obtains a batch of blocks, then frees them in the same order.
using Round = void (*)(Blocks batch, size_t size, Cost &cost);
// Gives a block of this size, in place of `old` if there is one.
using Obtain = char *(*)(char *old, size_t size);

char *plain(char *, size_t size) {
    return checked(malloc(size));
}

char *zeroed(char *, size_t size) {
    return checked(calloc(1, size));
}

char *resized(char *old, size_t size) {
    return checked(realloc(old, size));
}

template <size_t alignment> char *aligned(char *, size_t size) {
    return new_aligned_block(alignment, size);
}

template <Obtain obtain> char *touched(char *old, size_t size) {
    return touch_pages(obtain(old, size), size);
}

template <Obtain obtain> void batched(Blocks batch, size_t size, Cost &cost) {
    cost.obtaining += seconds_of([=] {
        for (char *&block : batch)
            block = obtain(block, size);
    });
    cost.freeing += seconds_of([=] { free_every(batch, 1); });
}

// Each block has half of the size beforehand.
template <Obtain first, Obtain second> void doubled(Blocks batch, size_t size, Cost &cost) {
    for (char *&block : batch)
        block = first(nullptr, (size + 1) / 2);
    batched<second>(batch, size, cost);
}

// Each block is freed before the next is obtained.
template <Obtain obtain> void paired(Blocks batch, size_t size, Cost &cost) {
    cost.obtaining += seconds_of([=] {
        for (size_t count = batch.size(); count > 0; count--)
            free(obtain(nullptr, size));
    });
}

// Runs three rounds at least, unless they are so slow that one says enough.
Cost repeat(Round round, size_t size, double least_seconds) {
    constexpr size_t batch_bytes = 16 * MiB, least_rounds = 3;
    constexpr double most_seconds = 0.04;
    std::array<char *, 1024> storage{};
    Blocks batch(storage.data(), std::clamp<size_t>(batch_bytes / size, 1, storage.size()));
    Cost cost;
    const double start = now();
    do {
        round(batch, size, cost);
        cost.blocks += batch.size();
    } while (now() - start <
             (cost.blocks < least_rounds * batch.size() ? most_seconds : least_seconds));
    return cost;
}

// Two untimed rounds at least: an allocator cannot know that memory is reused before the second.
template <Round round> Cost at_size(size_t size) {
    repeat(round, size, 0);
    repeat(round, size, 0.003);
    return repeat(round, size, 0.006);
}

// The threads divide the steps. Their start and end are timed too.
Cost divided(size_t threads, size_t steps, const std::function<void(size_t, size_t)> &loop) {
    auto work = [&] { on_threads(threads, [&](size_t thread) { loop(thread, steps / threads); }); };
    return {.obtaining = seconds_of(work), .blocks = steps};
}

// Each thread replaces its own blocks at random. Together they hold `live`, or one each.
template <size_t smallest, size_t largest, size_t live, size_t steps> Cost own(size_t threads) {
    return divided(threads, steps, [=](size_t thread, size_t share) {
        Pool(std::max<size_t>(1, live / threads)).churn(thread, share, [](Random &random) {
            size_t size = random.skewed(smallest, largest);
            return touched<plain>(nullptr, size);
        });
    });
}

// All threads replace the blocks of one table, so most are freed by another thread.
template <size_t smallest, size_t largest, size_t live, size_t steps> Cost shared(size_t threads) {
    std::vector<std::atomic<char *>> table(live);
    return divided(threads, steps, [&](size_t thread, size_t share) {
        Random random(thread);
        for (size_t step = 0; step < share; step++) {
            char *block = touched<plain>(nullptr, random.skewed(smallest, largest));
            free(table[random.below(live)].exchange(block));
        }
    });
}

const std::pair<std::string_view, Cost (*)(size_t)> operations[] = {
    {"malloc", at_size<batched<plain>>},
    {"malloc-touched", at_size<batched<touched<plain>>>},
    {"pair-touched", at_size<paired<touched<plain>>>},
    {"calloc", at_size<batched<zeroed>>},
    {"calloc-touched", at_size<batched<touched<zeroed>>>},
    {"realloc", at_size<doubled<plain, resized>>},
    {"realloc-touched", at_size<doubled<touched<plain>, touched<resized>>>},
    {"aligned-64", at_size<batched<aligned<64>>>},
    {"aligned-4K", at_size<batched<aligned<4 * KiB>>>},
    {"aligned-4K-touched", at_size<batched<touched<aligned<4 * KiB>>>>},
    {"threads-small", own<16, 1 * KiB, 16'384, 4'000'000>},
    {"threads-medium", own<1 * KiB, 64 * KiB, 2048, 800'000>},
    {"threads-large", own<256 * KiB, 2 * MiB, 64, 12'800>},
    {"threads-shared", shared<16, 1 * KiB, 16'384, 800'000>},
    {"threads-shared-medium", shared<1 * KiB, 64 * KiB, 2048, 200'000>},
};

} // namespace

int main(int argc, char **argv) {
    char *end = nullptr;
    const long number = argc == 3 ? strtol(argv[2], &end, 10) : 0;
    if (number < 1 || *end != '\0')
        errx(EXIT_FAILURE, "usage: run-sweep OPERATION BYTES, or run-sweep threads-KIND THREADS");
    for (auto [name, measure] : operations) {
        if (name != argv[1])
            continue;
        const Cost cost = measure(static_cast<size_t>(number));
        const auto blocks = static_cast<double>(cost.blocks);
        printf("{\"seconds\": %.4g, \"obtaining\": %.4g, \"freeing\": %.4g}\n",
               (cost.obtaining + cost.freeing) / blocks, cost.obtaining / blocks,
               cost.freeing / blocks);
        return EXIT_SUCCESS;
    }
    errx(EXIT_FAILURE, "there is no operation called %s", argv[1]);
}
