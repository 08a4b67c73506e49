// The collector, through phalloc.h.

#include "workloads.hpp"

#include <phalloc.h>

struct Interface {
    static void *obtain(size_t size) {
        return phalloc_gc_malloc(size);
    }

    static void release(void *, size_t) {}

    static size_t cycles() {
        phalloc_gc_statistics statistics;
        phalloc_gc_get_statistics(&statistics);
        return statistics.cycles;
    }
};

int main(int argc, char **argv) {
    return Workloads<Interface>::run(argc, argv);
}
