// The interface in gc.h, with default settings. LD_LIBRARY_PATH chooses whose libgc.so.1 serves it.

#include "collector.hpp"

#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc.h>

namespace {

void start() {
    GC_set_handle_fork(1);
    GC_INIT();
    // This also starts bdwgc's marker threads, which a program with one thread otherwise lacks.
    GC_allow_register_threads();
}

void attach(const std::function<void()> &work) {
    GC_stack_base stack;
    if (GC_get_stack_base(&stack) != GC_SUCCESS)
        errx(EXIT_FAILURE, "cannot find the thread's stack");
    bool is_new = GC_register_my_thread(&stack) == GC_SUCCESS;
    work();
    if (is_new)
        GC_unregister_my_thread();
}

void describe(State &state) {
    state.counters["markers"] = GC_get_parallel() + 1;
    state.counters["incremental"] = GC_is_incremental_mode();
}

} // namespace

const Collector collector = {
    .allocate = GC_malloc,
    .allocate_pointer_free = GC_malloc_atomic,
    .start = start,
    .attach = attach,
    .collect = GC_gcollect,
    .cycles = []() -> size_t { return GC_get_gc_no(); },
    .describe = describe,
};
