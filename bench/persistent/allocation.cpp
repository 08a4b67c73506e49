// PROGRAM batches|churn FILE ordinary|direct|routed: the seconds that an allocation and a free
// take. PROGRAM transient FILE: the share of 1 GB, allocated and freed between commits, that is
// written.

#include "bench/persistent/native.hpp"
#include "bench/persistent/report.hpp"
#include "bench/workloads/random.hpp"

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

constexpr size_t pairs = 100'000'000;

size_t next_size(Random &random) {
    return random.between(16, 256);
}

template <typename Allocate> void *touched(Allocate allocate, size_t size) {
    auto *block = static_cast<char *>(checked(allocate(size)));
    *block = 1;
    return block;
}

// Nothing but the two fast paths.
template <typename Allocate> void batches(Allocate allocate, Random &random) {
    std::vector<void *> blocks(100);
    for (size_t done = 0; done < pairs; done += blocks.size()) {
        for (void *&block : blocks)
            block = touched(allocate, next_size(random));
        for (void *block : blocks)
            std::free(block);
    }
}

// Replaces blocks at random among 13 MB of them.
template <typename Allocate> void churn(Allocate allocate, Random &random) {
    std::vector<void *> blocks(100'000);
    for (size_t done = 0; done < pairs; done++) {
        void *&block = blocks[random.below(blocks.size())];
        std::free(block);
        block = touched(allocate, next_size(random));
    }
}

template <typename Allocate> double time_pairs(const std::string &name, Allocate allocate) {
    Random random;
    const Stopwatch watch;
    if (name == "batches")
        batches(allocate, random);
    else
        churn(allocate, random);
    return watch.seconds() / pairs;
}

// One block in a hundred thousand survives, or there would be nothing to write at all.
double share_written(phalloc_heap *heap) {
    constexpr size_t total = 1'000'000'000;
    constexpr size_t survival = 100'000;
    Random random;
    std::vector<void *> blocks;
    for (size_t bytes = 0, size = 0; bytes < total; bytes += size) {
        size = next_size(random);
        blocks.push_back(std::memset(checked(phalloc_heap_malloc(heap, size)), 1, size));
    }
    for (size_t index = 0; index < blocks.size(); index++)
        if (index % survival != 0)
            std::free(blocks[index]);
    check(phalloc_commit(heap));
    phalloc_heap_statistics statistics;
    check(phalloc_heap_get_statistics(heap, &statistics));
    return static_cast<double>(statistics.written_bytes) / total;
}

double measure(std::span<char *> arguments) {
    if (arguments.size() < 2)
        throw std::runtime_error("usage: batches|churn|transient FILE [ordinary|direct|routed]");
    const std::string name = arguments[0];
    const std::string way = arguments.size() > 2 ? arguments[2] : "";
    phalloc_heap *heap = checked(phalloc_open(arguments[1], nullptr));
    if (name == "transient")
        return share_written(heap);
    // From here on its writes are tracked.
    check(phalloc_root_set(heap, "first", checked(phalloc_heap_malloc(heap, 1))));
    check(phalloc_commit(heap));
    if (way == "direct")
        return time_pairs(name, [heap](size_t size) { return phalloc_heap_malloc(heap, size); });
    check(phalloc_route(way == "routed" ? heap : nullptr, nullptr));
    return time_pairs(name, [](size_t size) { return std::malloc(size); });
}

} // namespace

int main(int count, char **arguments) {
    return report(count, arguments, measure);
}
