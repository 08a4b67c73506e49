#include "call_times.hpp"

#include <atomic>
#include <cstddef>
#include <ctime>

namespace {

std::atomic<bool> is_timing;
std::atomic<double> longest_malloc, longest_free;

double thread_seconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

template <typename Call> void note_longest(std::atomic<double> &longest, Call call) {
    if (!is_timing)
        return call();
    const double start = thread_seconds();
    call();
    const double seconds = thread_seconds() - start;
    for (double seen = longest; seconds > seen && !longest.compare_exchange_weak(seen, seconds);) {
    }
}

} // namespace

extern "C" {

void *__real_malloc(size_t size);
void __real_free(void *block);

void *__wrap_malloc(size_t size) {
    void *block = nullptr;
    note_longest(longest_malloc, [&] { block = __real_malloc(size); });
    return block;
}

void __wrap_free(void *block) {
    note_longest(longest_free, [=] { __real_free(block); });
}
}

WorstCalls time_calls(const std::function<void()> &work) {
    is_timing = true;
    work();
    is_timing = false;
    return {longest_malloc, longest_free};
}
