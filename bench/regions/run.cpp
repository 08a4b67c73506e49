// Regions beside other ways to free many blocks. Google Benchmark's options apply.
//
// Blocks have 16 to 256 bytes, at random, and one byte of each is written.

#include "bench/workloads/random.hpp"

#include <benchmark/benchmark.h>
#include <cstdlib>
#include <dlfcn.h>
#include <mimalloc.h>
#include <obstack.h>
#include <phalloc.h>
#include <vector>

#define obstack_chunk_alloc std::malloc
#define obstack_chunk_free std::free

namespace {

template <typename Pointer> Pointer checked(Pointer pointer) {
    if (!pointer)
        std::abort();
    return pointer;
}

// Each way is an object that lives as long as its blocks.

struct Malloc {
    static void *allocate(size_t size) {
        return std::malloc(size);
    }
    static void release(void *block) {
        std::free(block);
    }
    static constexpr bool frees_all = false;
};

struct Region {
    phalloc_heap *heap = checked(phalloc_region_create());
    ~Region() {
        phalloc_region_destroy(heap);
    }
    void *allocate(size_t size) const {
        return phalloc_heap_malloc(heap, size);
    }
    static void release(void *block) {
        std::free(block);
    }
    static constexpr bool frees_all = true;
};

struct Routed : Region {
    Routed() {
        phalloc_route(heap, nullptr);
    }
    static void *allocate(size_t size) {
        return std::malloc(size);
    }
};

struct Obstack {
    obstack stack{};
    Obstack() {
        obstack_init(&stack);
    }
    ~Obstack() {
        obstack_free(&stack, nullptr);
    }
    void *allocate(size_t size) {
        return obstack_alloc(&stack, static_cast<int>(size));
    }
    static void release(void * /*block*/) {}
    static constexpr bool frees_all = true;
};

// Loaded on the side, so that malloc stays phalloc's.
void *mimalloc_symbol(const char *name) {
    static void *const library = checked(dlopen("libmimalloc.so", RTLD_NOW | RTLD_LOCAL));
    return checked(dlsym(library, name));
}
#define MIMALLOC(name) \
    const auto loaded_##name = reinterpret_cast<decltype(&(name))>(mimalloc_symbol(#name))
MIMALLOC(mi_heap_new);
MIMALLOC(mi_heap_destroy);
MIMALLOC(mi_heap_malloc);
MIMALLOC(mi_free);

struct Mimalloc {
    mi_heap_t *heap = checked(loaded_mi_heap_new());
    ~Mimalloc() {
        loaded_mi_heap_destroy(heap);
    }
    void *allocate(size_t size) const {
        return loaded_mi_heap_malloc(heap, size);
    }
    static void release(void *block) {
        loaded_mi_free(block);
    }
    static constexpr bool frees_all = true;
};

template <typename Way> void *touched(Way &way, Random &random) {
    auto *block = static_cast<char *>(checked(way.allocate(random.between(16, 256))));
    *block = 1;
    return block;
}

// Makes a heap, allocates so many blocks, and frees them all.
template <typename Way> void lifetime(benchmark::State &state) {
    std::vector<void *> blocks(static_cast<size_t>(state.range(0)));
    Random random;
    for (auto _ : state) {
        Way way;
        for (void *&block : blocks)
            block = touched(way, random);
        if (!Way::frees_all)
            for (void *block : blocks)
                Way::release(block);
    }
}

// Replaces one block at random, among 64 in each of so many heaps.
template <typename Way> void churn(benchmark::State &state) {
    constexpr size_t blocks_each = 64;
    const auto count = static_cast<size_t>(state.range(0));
    std::vector<void *> blocks(count * blocks_each);
    std::vector<Way> ways(count);
    Random random;
    for (size_t index = 0; index < blocks.size(); index++)
        blocks[index] = touched(ways[index / blocks_each], random);
    // A heap is used for a while, as a connection's is.
    while (state.KeepRunningBatch(blocks_each)) {
        const size_t heap = random.below(count);
        for (size_t done = 0; done < blocks_each; done++) {
            void *&block = blocks[heap * blocks_each + random.below(blocks_each)];
            Way::release(block);
            block = touched(ways[heap], random);
        }
    }
    for (void *block : blocks)
        Way::release(block);
}

void block_counts(benchmark::internal::Benchmark *benchmark) {
    benchmark->Arg(0)->Arg(4)->Arg(100)->Arg(10'000)->Arg(1'000'000);
}

void heap_counts(benchmark::internal::Benchmark *benchmark) {
    benchmark->Arg(1)->Arg(8)->Arg(100)->Arg(10'000);
}

BENCHMARK(lifetime<Malloc>)->Apply(block_counts);
BENCHMARK(lifetime<Region>)->Apply(block_counts);
BENCHMARK(lifetime<Region>)->Arg(4)->Threads(2);
BENCHMARK(lifetime<Routed>)->Apply(block_counts);
BENCHMARK(lifetime<Obstack>)->Apply(block_counts);
BENCHMARK(lifetime<Mimalloc>)->Apply(block_counts);
BENCHMARK(churn<Malloc>)->Apply(heap_counts);
BENCHMARK(churn<Region>)->Apply(heap_counts);
BENCHMARK(churn<Routed>)->Arg(1);
BENCHMARK(churn<Mimalloc>)->Apply(heap_counts);

} // namespace

BENCHMARK_MAIN();
