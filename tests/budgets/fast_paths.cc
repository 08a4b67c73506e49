// For callgrind. Calls that come from a function named measure_NAME all take the fast path of NAME.
#include <cstdlib>
#include <new>

namespace {

// Few enough to fit in any cache.
constexpr size_t size = 64, blocks_at_once = 8;
constexpr int warm_up_rounds = 100, rounds = 100;

void *volatile blocks[blocks_at_once];

using step = void();

void play(step *allocate, step *release) {
    for (int round = 0; round < rounds; round++) {
        allocate();
        release();
    }
}

} // namespace

#define MEASURE(name, statement)                                 \
    extern "C" __attribute__((noinline)) void measure_##name() { \
        for (auto &block : blocks)                               \
            (statement);                                         \
    }

MEASURE(malloc, block = malloc(size))
MEASURE(free, free(block))
MEASURE(new, block = operator new(size))
MEASURE(delete, operator delete(block))
MEASURE(new_array, block = operator new[](size))
MEASURE(sized_delete, operator delete(block, size))
MEASURE(delete_array, operator delete[](block))

int main() {
    for (int round = 0; round < warm_up_rounds; round++) {
        for (auto &block : blocks)
            block = malloc(size);
        for (auto &block : blocks)
            free(block);
    }
    play(measure_malloc, measure_free);
    play(measure_new, measure_delete);
    play(measure_new, measure_sized_delete);
    play(measure_new_array, measure_delete_array);
}
