// The C++ operators, with the sized delete that a compiler emits.

#include "workloads.hpp"

struct Interface {
    static void *obtain(size_t size) {
        return operator new(size);
    }

    static void release(void *block, size_t size) {
        operator delete(block, size);
    }

    static size_t cycles() {
        return 0;
    }
};

int main(int argc, char **argv) {
    return Workloads<Interface>::run(argc, argv);
}
