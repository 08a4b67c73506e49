// The collector under test, as the workloads see it. A program links one definition of `collector`:
// libgc.cpp for the interface in gc.h, native.cpp for the one in phalloc.h, or control.cpp for
// none.

#pragma once

#include "bench/workloads/blocks.hpp"

struct Collector {
    // The library's own functions, so that a workload pays for one indirect call, as with a PLT.
    void *(*allocate)(size_t size);
    void *(*allocate_pointer_free)(size_t size);
    // Null unless garbage has to be freed by hand.
    void (*release)(void *block) = nullptr;

    void (*start)();
    // Runs `work` on the calling thread, which may allocate meanwhile.
    void (*attach)(const std::function<void()> &work);
    void (*collect)();
    size_t (*cycles)();
    // Adds any counters that show how the collector was set up.
    void (*describe)(State &state);
};

extern const Collector collector;

// Zeroed, and searched for pointers.
template <typename Item> Item *make(size_t count = 1) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): an item may well be a pointer.
    return reinterpret_cast<Item *>(checked(collector.allocate(count * sizeof(Item))));
}

template <typename Item> Item *make_pointer_free(size_t count) {
    return reinterpret_cast<Item *>(checked(collector.allocate_pointer_free(count * sizeof(Item))));
}

// What a block counts for in a live size: the least that any allocator here can spend on it.
constexpr size_t footprint(size_t size) {
    return (size + 15) / 16 * 16;
}

// Says which library served the workload, and how.
inline void describe_collector(State &state) {
    state.SetLabel(file_holding(reinterpret_cast<void *>(collector.allocate_pointer_free)));
    report(state, "peak_bytes", peak_resident_bytes());
    collector.describe(state);
}

inline void expect_intact(bool intact) {
    if (!intact)
        errx(EXIT_FAILURE, "live data has changed");
}
