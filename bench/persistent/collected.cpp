// PROGRAM local|random FILE MEGABYTES: makes a heap of nodes, a quarter of which are garbage, and
// prints how many bytes those are.
// PROGRAM alone|beside FILE: the commits a second of a program that uses such a heap, while another
// thread does nothing, or runs one collection after another.

#include "bench/persistent/native.hpp"
#include "bench/persistent/report.hpp"
#include "bench/workloads/random.hpp"

#include <array>
#include <cstdint>
#include <future>
#include <string>
#include <vector>

namespace {

struct Node {
    std::array<Node *, 3> edges;
    std::array<uint64_t, 5> values;
};

// A local edge leads to one of this many nodes on either side: 64 KiB.
constexpr size_t neighbourhood = 1000;
constexpr size_t garbage_period = 4;
constexpr size_t updates_per_commit = 1000, allocations_per_commit = 100;
constexpr size_t updated_nodes = 100'000;
constexpr double least_seconds = 8;

// The first edges join all live nodes in one list, in address order or in none.
double build(phalloc_heap *heap, bool is_local, size_t megabytes) {
    Random random;
    std::vector<Node *> live;
    std::vector<Node *> garbage;
    for (size_t count = 0; count < megabytes * 1'000'000 / sizeof(Node); count++)
        (random.below(garbage_period) == 0 ? garbage : live)
            .push_back(static_cast<Node *>(checked(phalloc_heap_calloc(heap, 1, sizeof(Node)))));
    if (!is_local)
        random.shuffle(std::span(live));
    const size_t reach = is_local ? neighbourhood : live.size() / 2;
    for (size_t index = 0; index < live.size(); index++) {
        const auto near = [&] {
            return live[(index + live.size() - reach + random.below(2 * reach)) % live.size()];
        };
        live[index]->edges = {live[(index + 1) % live.size()], near(), near()};
    }
    // In pairs, since among gigabytes some bytes pass for a pointer, and would keep a whole list.
    for (size_t index = 0; index < garbage.size(); index++)
        garbage[index]->edges = {garbage[(index ^ 1) % garbage.size()], live[index % live.size()]};
    check(phalloc_root_set(heap, "graph", live.front()));
    return static_cast<double>(garbage.size() * sizeof(Node));
}

// Spread over the whole heap, since the first edges lead through all of it.
std::vector<Node *> choose_nodes(phalloc_heap *heap) {
    auto *const first = static_cast<Node *>(checked(phalloc_root_get(heap, "graph")));
    std::vector<Node *> nodes{first};
    for (Node *node = first->edges[0]; node != first; node = node->edges[0])
        nodes.push_back(node);
    Random().shuffle(std::span(nodes));
    return {nodes.begin(), nodes.begin() + updated_nodes};
}

double run(phalloc_heap *heap, bool collects) {
    Random random;
    const std::vector<Node *> nodes = choose_nodes(heap);
    std::vector<void *> blocks(10 * allocations_per_commit);
    std::future<void> collector;
    const auto is_collecting = [&] {
        return collector.valid() &&
               collector.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
    };
    const Stopwatch stopwatch;
    size_t commits = 0;
    for (; stopwatch.seconds() < least_seconds || is_collecting(); commits++) {
        for (size_t count = 0; count < updates_per_commit; count++)
            nodes[random.below(nodes.size())]->values[0]++;
        for (size_t count = 0; count < allocations_per_commit; count++) {
            void *&block = blocks[random.below(blocks.size())];
            phalloc_heap_free(block);
            block = checked(phalloc_heap_calloc(heap, 1, 100));
        }
        if (!collects || is_collecting() || stopwatch.seconds() >= least_seconds) {
            check(phalloc_commit(heap));
            continue;
        }
        if (collector.valid())
            collector.get();
        check(phalloc_heap_gc_begin(heap, nullptr));
        collector =
            std::async(std::launch::async, [=] { check(phalloc_heap_gc_work(heap, UINT64_MAX)); });
    }
    if (collector.valid())
        collector.get();
    return static_cast<double>(commits) / stopwatch.seconds();
}

double measure(std::span<char *> arguments) {
    const std::string action = arguments.empty() ? "" : arguments[0];
    const bool builds = action == "local" || action == "random";
    if (arguments.size() != (builds ? 3 : 2))
        throw std::runtime_error("expected local|random FILE MEGABYTES, or alone|beside FILE");
    phalloc_heap *heap = checked(phalloc_open(arguments[1], nullptr));
    const double result = builds ? build(heap, action == "local", std::stoul(arguments[2]))
                                 : run(heap, action == "beside");
    check(phalloc_close(heap));
    return result;
}

} // namespace

int main(int count, char **arguments) {
    return report(count, arguments, measure);
}
