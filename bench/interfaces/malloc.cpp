// The C library's interface: preloaded, linked dynamically or linked statically.

#include "workloads.hpp"

struct Interface {
    static void *obtain(size_t size) {
        return malloc(size);
    }

    static void release(void *block, size_t) {
        free(block);
    }

    static size_t cycles() {
        return 0;
    }
};

int main(int argc, char **argv) {
    return Workloads<Interface>::run(argc, argv);
}
