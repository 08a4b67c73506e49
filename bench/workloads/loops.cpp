// Speed of small blocks that one thread both allocates and frees: the fast paths, and the refills
// and flushes behind them.

#include "blocks.hpp"

#include <array>
#include <map>
#include <string>

namespace {

// A temporary that is freed at once.
void pairs(State &state, size_t threads) {
    timed_on_threads(state, threads, 24'000'000, [](size_t thread, size_t share) {
        Random random(thread);
        for (size_t step = 0; step < share; step++)
            consume(new_block(random.between(16, 256)));
    });
}

// Up to a few thousand blocks of one size, then all freed, oldest or newest first.
void batches(State &state, size_t threads) {
    timed_on_threads(state, threads, 12'000'000, [](size_t thread, size_t share) {
        Random random(thread);
        std::array<char *, 4096> storage;
        for (size_t done = 0; done < share;) {
            Blocks batch(storage.data(), random.skewed(16, storage.size()));
            size_t size = random.skewed(16, 256);
            for (char *&block : batch)
                block = new_block(size);
            if (random.below(2) == 0) {
                for (char *block : batch)
                    consume(block);
            } else {
                for (size_t index = batch.size(); index-- > 0;)
                    consume(batch[index]);
            }
            done += batch.size();
        }
    });
}

void random_lifetimes(State &state, size_t threads) {
    timed_churn(state, threads, 32'768, 12'000'000,
                [](Random &random) { return new_block(random.skewed(8, 1024)); });
}

// C++ containers: short-lived maps from strings to vectors, each built and then copied.
void new_delete(State &state, size_t threads) {
    timed_on_threads(state, threads, 32'000, [](size_t thread, size_t share) {
        Random random(thread);
        for (size_t step = 0; step < share; step++) {
            std::map<std::string, std::vector<size_t>> fields;
            for (size_t count = random.between(8, 64); count > 0; count--) {
                std::string name(random.between(8, 72), static_cast<char>('a' + random.below(26)));
                std::vector<size_t> &values = fields[name];
                for (size_t value = random.between(1, 8); value > 0; value--)
                    values.push_back(value);
            }
            auto copy = fields;
            benchmark::DoNotOptimize(copy);
        }
    });
}

const Workload workloads[] = {
    {"pairs", {1, 2, 8}, pairs},
    {"batches", {1, 2, 8}, batches},
    {"random", {1, 2, 8}, random_lifetimes},
    {"new-delete", {1, 2, 8}, new_delete},
};

} // namespace
