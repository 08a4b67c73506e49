// The interface in phalloc.h, which needs no setting up and finds threads by itself.

#include "collector.hpp"

#include <phalloc.h>

namespace {

size_t cycles() {
    phalloc_gc_statistics statistics;
    phalloc_gc_get_statistics(&statistics);
    return statistics.cycles;
}

} // namespace

const Collector collector = {
    .allocate = phalloc_gc_malloc,
    .allocate_pointer_free = phalloc_gc_malloc_pointer_free,
    .start = [] {},
    .attach = [](const std::function<void()> &work) { work(); },
    .collect = [] { phalloc_gc_collect(); },
    .cycles = cycles,
    .describe = [](State &) {},
};
