// No collector: phalloc's malloc and free. What stalls a workload here is the machine's noise.

#include "collector.hpp"

const Collector collector = {
    .allocate = [](size_t size) { return calloc(1, size); },
    .allocate_pointer_free = malloc,
    .release = free,
    .start = [] {},
    .attach = [](const std::function<void()> &work) { work(); },
    .collect = [] {},
    .cycles = []() -> size_t { return 0; },
    .describe = [](State &) {},
};
