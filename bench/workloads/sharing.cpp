// Speed of blocks that cross between threads, and of blocks that should not share a cache line.

#include "blocks.hpp"

#include <array>
#include <semaphore.h>
#include <thread>

namespace {

char *new_message(Random &random) {
    return new_block(random.skewed(16, 512));
}

// A bounded queue from one thread to another. It carries whole batches and sleeps when it must
// wait, so it costs little even when threads outnumber cores.
class Channel {
  public:
    static constexpr size_t batch_length = 512;

    Channel() {
        sem_init(&empty, 0, depth);
        sem_init(&full, 0, 0);
    }

    void produce(size_t seed, size_t batches) {
        Random random(seed);
        serve(batches, empty, full, [&](char *&block) { block = new_message(random); });
    }

    void drain(size_t batches) {
        serve(batches, full, empty, [](char *block) { consume(block); });
    }

  private:
    template <typename Visit> void serve(size_t batches, sem_t &ready, sem_t &done, Visit visit) {
        for (size_t batch = 0; batch < batches; batch++) {
            sem_wait(&ready);
            for (char *&block : ring[batch % depth])
                visit(block);
            sem_post(&done);
        }
    }

    static constexpr unsigned depth = 32;
    std::array<std::array<char *, batch_length>, depth> ring;
    sem_t empty;
    sem_t full;
};

// Half the threads only allocate, and each has a partner that only frees.
void producer_consumer(State &state, size_t threads) {
    std::vector<Channel> channels(threads / 2);
    size_t batches = 4'000'000 / Channel::batch_length / channels.size();
    timed(state, [&] {
        on_threads(threads, [&](size_t thread) {
            if (thread % 2 == 0)
                channels[thread / 2].produce(thread, batches);
            else
                channels[thread / 2].drain(batches);
        });
    });
}

// A server's workers: each inherits the blocks of the one before, replaces most, and exits.
void handoff(State &state, size_t threads) {
    timed_on_threads(state, threads, 640, [](size_t lane, size_t workers) {
        Pool pool(4096);
        for (size_t worker = 0; worker < workers; worker++) {
            std::thread([&] {
                pool.churn(lane * workers + worker, 10'000,
                           [](Random &random) { return new_message(random); });
            }).join();
        }
    });
}

constexpr size_t counter_size = sizeof(size_t);
constexpr size_t counter_rounds = 1'200'000;

// Slow only if another thread's counter lies in the same cache line.
void use_counters(size_t rounds) {
    for (size_t round = 0; round < rounds; round++) {
        char *block = checked(malloc(counter_size));
        volatile size_t *counter = new (block) size_t(0);
        for (int count = 0; count < 500; count++)
            *counter = *counter + 1;
        free(block);
    }
}

// Does the allocator hand neighbouring blocks to different threads?
void false_sharing_active(State &state, size_t threads) {
    timed_on_threads(state, threads, counter_rounds,
                     [](size_t, size_t share) { use_counters(share); });
}

// Each thread first frees one of several neighbouring blocks. Does it get that block back?
void false_sharing_passive(State &state, size_t threads) {
    std::vector<char *> neighbours(threads);
    for (char *&block : neighbours)
        block = new_block(counter_size);
    timed_on_threads(state, threads, counter_rounds, [&](size_t thread, size_t share) {
        consume(neighbours[thread]);
        use_counters(share);
    });
}

const Workload workloads[] = {
    {"producer-consumer", {2, 8}, producer_consumer},
    {"handoff", {1, 2, 8}, handoff},
    {"false-sharing-active", {2, 8}, false_sharing_active},
    {"false-sharing-passive", {2, 8}, false_sharing_passive},
};

} // namespace
