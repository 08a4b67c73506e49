// Three workloads that run through any of phalloc's interfaces.
//
//   build/bench/interfaces/run-static trees 10
//
// An Interface has the static functions obtain, release and cycles, and its calls are direct, as a
// program's would be. Under a collector, release does nothing. The caller times the whole process,
// so that the ways of loading phalloc count. The output says who served it.

#pragma once

#include "bench/workloads/random.hpp"

#include <err.h>

#include <cstdio>
#include <cstdlib>
#include <new>
#include <string_view>

// Null unless phalloc is in the process.
extern "C" [[gnu::weak]] int phalloc_owns(const void *address);

template <typename Interface> class Workloads {
  public:
    static int run(int argc, char **argv) {
        char *end = nullptr;
        const long mebibytes = argc == 3 ? strtol(argv[2], &end, 10) : 0;
        const std::string_view name = mebibytes > 0 && *end == '\0' ? argv[1] : "";
        const size_t live = static_cast<size_t>(mebibytes) << 20;
        if (name == "trees")
            trees(live);
        else if (name == "queue")
            queue(live);
        else if (name == "table")
            table(live);
        else
            errx(EXIT_FAILURE, "usage: %s trees|queue|table LIVE_MIB", argv[0]);
        Node *last = make(sizeof(Node));
        printf("{\"is_ours\": %d, \"cycles\": %zu}\n", phalloc_owns && phalloc_owns(last),
               Interface::cycles());
        drop(last);
        return EXIT_SUCCESS;
    }

  private:
    // What each workload allocates in all: enough for several cycles at the largest size.
    static constexpr size_t turnover = size_t{400} << 20;
    static constexpr size_t smallest = 32, largest = 256, mean_size = 112;

    struct Node {
        Node *left, *right;
        size_t size, check;
    };

    static Node *make(size_t size) {
        void *block = Interface::obtain(size);
        if (block == nullptr)
            errx(EXIT_FAILURE, "out of memory");
        return new (block) Node{nullptr, nullptr, size, ~size};
    }

    static void drop(Node *node) {
        if (node->check != ~node->size)
            errx(EXIT_FAILURE, "live data has changed");
        Interface::release(node, node->size);
    }

    static Node *grow(size_t count) {
        Node *tree = make(sizeof(Node));
        if (count > 1) {
            tree->left = grow(count / 2);
            tree->right = grow(count / 2);
        }
        return tree;
    }

    static void fell(Node *tree) {
        if (tree == nullptr)
            return;
        fell(tree->left);
        fell(tree->right);
        drop(tree);
    }

    // Keeps `count` structures, and for each step replaces the one at the index that `next` gives.
    template <typename Next, typename Build>
    static void replace(size_t count, size_t steps, Next next, Build build) {
        Node *holder = make(sizeof(Node) + count * sizeof(void *));
        const std::span slots(reinterpret_cast<Node **>(holder + 1), count);
        for (Node *&slot : slots)
            slot = build();
        for (size_t step = count; step < steps; step++) {
            Node *&slot = slots[next(count)];
            fell(slot);
            slot = build();
        }
        for (Node *slot : slots)
            fell(slot);
        drop(holder);
    }

    // Binary trees of equal nodes, replaced at random.
    static void trees(size_t live) {
        constexpr size_t nodes = 1023, bytes = nodes * sizeof(Node);
        Random random;
        replace(
            live / bytes, turnover / bytes, [&](size_t count) { return random.below(count); },
            [] { return grow(nodes); });
    }

    // Records of mixed sizes, of which the oldest goes first.
    static void queue(size_t live) {
        Random random;
        size_t oldest = 0;
        replace(
            live / mean_size, turnover / mean_size,
            [&](size_t count) { return oldest = oldest + 1 < count ? oldest + 1 : 0; },
            [&] { return make(random.skewed(smallest, largest)); });
    }

    // The same records, replaced at random.
    static void table(size_t live) {
        Random random;
        replace(
            live / mean_size, turnover / mean_size,
            [&](size_t count) { return random.below(count); },
            [&] { return make(random.skewed(smallest, largest)); });
    }
};
