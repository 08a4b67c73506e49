// Workloads that allocate from a garbage collector and never free, named gc/SHAPE/LIVE/THREADS.
//
//   make -C build bench-programs
//   build/bench/run-libgc --benchmark_list_tests
//   build/bench/run-libgc --benchmark_filter=trees/128M/1                     # bdwgc
//   LD_LIBRARY_PATH=build/shim/libgc/.libs build/bench/run-libgc --benchmark_filter=trees/128M/1
//   build/bench/run-native --benchmark_filter=trees/128M/1                    # phalloc.h
//
// Each builds its live data, replaces parts of it at random while it allocates several times as
// much again, and checks all that it drops or keeps. All of that is timed. Threads divide both the
// data and the work. The label names the library that served it. Select one for each process.

#include "shapes.hpp"
#include "table.hpp"

#include <algorithm>

namespace {

// Enough for several cycles at the full live size, and for a time that can be measured.
size_t turnover_for(size_t live) {
    return std::max(3 * live, 512 * MiB);
}

// Long-lived structures of one shape, in a collected array.
template <typename Shape> class Population {
    struct Member {
        Shape *shape;
        size_t key;
    };

  public:
    Population(size_t seed, size_t live)
        : random(seed), members(make<Member>(live / Shape::bytes), live / Shape::bytes) {
        for (Member &member : members)
            member = build();
    }

    // Most structures die young: one in four takes the place of an old one.
    void churn(size_t bytes) {
        for (size_t step = 0; step < bytes / Shape::bytes; step++) {
            Member member = build();
            if (step % 4 == 0)
                std::swap(member, members[random.below(members.size())]);
            check(member);
        }
    }

    void check_all() const {
        std::ranges::for_each(members, check);
    }

  private:
    Member build() {
        size_t key = random.below(size_t{1} << 30);
        return {Shape::build(key), key};
    }

    static void check(const Member &member) {
        expect_intact(member.shape->holds(member.key));
    }

    Random random;
    std::span<Member> members;
};

template <typename Shape> void churn(size_t seed, size_t live, size_t turnover) {
    Population<Shape> population(seed, live);
    population.churn(turnover);
    population.check_all();
}

// One large table whose entries are replaced at random, and small ones that die young.
void hash_tables(size_t seed, size_t live, size_t turnover) {
    constexpr size_t batch = 1024;
    const size_t keys = live / Table::entry_bytes;
    Table table;
    for (size_t key = 0; key < keys; key++)
        table.insert(key, 0);

    Random random(seed);
    size_t updates = 0;
    for (size_t bytes = 0; bytes < turnover; bytes += batch * Table::entry_bytes) {
        Table scratch;
        for (size_t key = 0; key < batch * 3 / 4; key++)
            scratch.insert(key, 1);
        expect_intact(scratch.sum_of_versions() == batch * 3 / 4);
        for (size_t step = 0; step < batch / 4; step++, updates++) {
            size_t key = random.below(keys);
            table.insert(key, table.remove(key) + 1);
        }
    }
    expect_intact(table.sum_of_versions() == updates);
}

void describe(State &state) {
    report(state, "cycles", collector.cycles());
    describe_collector(state);
}

using Work = void (*)(size_t seed, size_t live, size_t turnover);

template <Work work, size_t live> void run(State &state, size_t threads) {
    timed(state, [=] {
        collector.start();
        on_threads(threads, [=](size_t thread) {
            collector.attach([=] { work(thread, live / threads, turnover_for(live) / threads); });
        });
    });
    describe(state);
}

template <size_t live> struct Workloads {
    explicit Workloads(const std::string &size) {
        Workload("gc/trees/" + size, {1, 2}, run<churn<Tree>, live>);
        Workload("gc/lists/" + size, {1, 2}, run<churn<Lists>, live>);
        Workload("gc/hash-tables/" + size, {1, 2}, run<hash_tables, live>);
        Workload("gc/strings/" + size, {1, 2}, run<churn<Strings>, live>);
        Workload("gc/arrays/" + size, {1, 2}, run<churn<Arrays>, live>);
    }
};

// A child runs a full cycle over the live data and the garbage that its parent left.
void fork_copied(State &state) {
    constexpr size_t live = 256 * MiB;
    collector.start();
    Population<Tree> trees(0, live / 2);
    Population<Strings> strings(0, live / 2);
    trees.churn(live / 4);
    strings.churn(live / 4);
    time_copying_in_child(state, live, [] {
        size_t cycles = collector.cycles();
        collector.collect();
        if (collector.cycles() == cycles)
            errx(EXIT_FAILURE, "the child ran no cycle");
    });
    trees.check_all();
    strings.check_all();
    describe(state);
}

const Workloads<16 * MiB> small("16M");
const Workloads<128 * MiB> medium("128M");
const Workloads<1024 * MiB> large("1G");
const Workload forked("gc/fork-copied", fork_copied);

} // namespace
