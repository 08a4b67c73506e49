// Registration, timing, threads and children for the workloads.

#include "harness.hpp"

#include <err.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>
#include <vector>

Workload::Workload(const std::string &name, const std::function<void(State &)> &run) {
    benchmark::RegisterBenchmark(name.c_str(), run)
        ->Iterations(1)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
}

Workload::Workload(const std::string &name, std::initializer_list<size_t> thread_counts,
                   void (*run)(State &, size_t)) {
    for (size_t threads : thread_counts)
        Workload(name + "/" + std::to_string(threads), [=](State &state) { run(state, threads); });
}

void timed(State &state, const std::function<void()> &work) {
    while (state.KeepRunning())
        work();
}

void on_threads(size_t threads, const std::function<void(size_t)> &work) {
    std::vector<std::jthread> others;
    for (size_t thread = 1; thread < threads; thread++)
        others.emplace_back(std::cref(work), thread);
    work(0);
}

void timed_on_threads(State &state, size_t threads, size_t steps,
                      const std::function<void(size_t, size_t)> &loop) {
    timed(state,
          [&] { on_threads(threads, [&](size_t thread) { loop(thread, steps / threads); }); });
}

void in_child(const std::function<void()> &work) {
    pid_t child = fork();
    if (child == 0) {
        work();
        _exit(EXIT_SUCCESS);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
        errx(EXIT_FAILURE, "the forked child failed");
}

void *map_memory(size_t bytes, int sharing) {
    void *memory =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    return memory;
}
