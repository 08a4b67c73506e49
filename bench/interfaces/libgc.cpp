// The collector, through gc.h. LD_LIBRARY_PATH chooses whose libgc.so.1 serves it.

#include "workloads.hpp"

#define GC_THREADS
#include <gc.h>

struct Interface {
    static void *obtain(size_t size) {
        return GC_malloc(size);
    }

    static void release(void *, size_t) {}

    static size_t cycles() {
        return GC_get_gc_no();
    }
};

int main(int argc, char **argv) {
    GC_INIT();
    // Without this, bdwgc marks in parallel only once the program has started a thread.
    GC_allow_register_threads();
    return Workloads<Interface>::run(argc, argv);
}
