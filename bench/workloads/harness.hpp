// What every workload needs: registration with Google Benchmark, timing, threads and children.
//
// A workload does a fixed amount of work, once, so every allocator sees the same calls and its
// first-use costs count. Threads divide that work between them.

#pragma once

#include <benchmark/benchmark.h>
#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>

using benchmark::State;

constexpr size_t KiB = 1024;
constexpr size_t MiB = 1024 * KiB;

// Defining one of these registers a workload as NAME, or as NAME/THREADS for each thread count.
struct Workload {
    Workload(const std::string &name, const std::function<void(State &)> &run);
    Workload(const std::string &name, std::initializer_list<size_t> thread_counts,
             void (*run)(State &, size_t threads));
};

// Times `work` by the wall clock. What a workload does before and after is not timed.
void timed(State &state, const std::function<void()> &work);

// Runs work(0) to work(threads - 1) at once, the first on the calling thread. Google Benchmark's
// own threads report their mean time, which hides the slowest when they outnumber the cores.
void on_threads(size_t threads, const std::function<void(size_t thread)> &work);

// Times `steps` steps of a loop, shared equally by the threads.
void timed_on_threads(State &state, size_t threads, size_t steps,
                      const std::function<void(size_t thread, size_t share)> &loop);

// Runs `work` in a forked child and waits for it. Exits if the child fails.
void in_child(const std::function<void()> &work);
// Waits for the child that fork returned. Exits if there is none or it fails.
void expect_success(pid_t child);

// Zeroed, resident memory straight from the kernel, which the allocator under test never sees.
// `sharing` is MAP_PRIVATE or MAP_SHARED. It lasts as long as the process.
void *map_memory(size_t bytes, int sharing);

void report(State &state, const char *counter, size_t value);

// Reads a line such as "Rss: 12 kB", in bytes, without calling the allocator.
std::optional<size_t> kernel_figure(const char *path, const char *label);
// A figure of /proc/self/smaps_rollup, such as "Rss:".
size_t mapped_bytes(const char *label);
size_t peak_resident_bytes();

// Runs `work` in a forked child, and reports in `bytes` how much memory that copied.
void time_copying_in_child(State &state, size_t heap_bytes, const std::function<void()> &work);

// The path of the library or program that a function is in.
const char *file_holding(const void *function);
