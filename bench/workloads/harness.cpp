// Registration, timing, threads, children and measurements for the workloads.

#include "harness.hpp"

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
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
    expect_success(child);
}

void expect_success(pid_t child) {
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

void report(State &state, const char *counter, size_t bytes) {
    state.counters[counter] = static_cast<double>(bytes);
}

std::optional<size_t> kernel_figure(const char *path, const char *label) {
    char text[8 * KiB] = {};
    int file = open(path, O_RDONLY);
    if (file < 0)
        return std::nullopt;
    const char *line = read(file, text, sizeof text - 1) < 0 ? nullptr : strstr(text, label);
    close(file);
    if (line == nullptr)
        return std::nullopt;
    return strtoul(line + strlen(label), nullptr, 10) * KiB;
}

static size_t own_figure(const char *path, const char *label) {
    std::optional<size_t> bytes = kernel_figure(path, label);
    if (!bytes)
        errx(EXIT_FAILURE, "cannot read %s from %s", label, path);
    return *bytes;
}

size_t mapped_bytes(const char *label) {
    return own_figure("/proc/self/smaps_rollup", label);
}

size_t peak_resident_bytes() {
    return own_figure("/proc/self/status", "VmHWM:");
}

// A page is private to the child only once it has been copied.
void time_copying_in_child(State &state, size_t heap_bytes, const std::function<void()> &work) {
    auto *copied = static_cast<size_t *>(map_memory(sizeof(size_t), MAP_SHARED));
    timed(state, [&] {
        in_child([&] {
            work();
            *copied = mapped_bytes("Private_Dirty:");
        });
    });
    report(state, "bytes", *copied);
    report(state, "heap_bytes", heap_bytes);
}

const char *file_holding(const void *function) {
    Dl_info symbol;
    if (dladdr(function, &symbol) == 0)
        errx(EXIT_FAILURE, "cannot tell which file defines a function");
    return symbol.dli_fname;
}
