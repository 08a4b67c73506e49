// Reads phalloc's counters, and watches the memory of the process that marks a snapshot.

#include "probes.hpp"

#include <dlfcn.h>
#include <err.h>
#include <linux/kcmp.h>
#include <phalloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <vector>

Readings read_gc_counters() {
    auto *read =
        reinterpret_cast<decltype(&phalloc_counters)>(dlsym(RTLD_DEFAULT, "phalloc_counters"));
    if (read == nullptr)
        return {};
    std::vector<phalloc_reading> all(read(nullptr, 0));
    read(all.data(), all.size());
    Readings readings;
    for (const phalloc_reading &reading : all) {
        if (std::string_view(reading.name).starts_with("gc."))
            readings[reading.name] = reading.value;
    }
    return readings;
}

void report_gc_counters_since(State &state, const Readings &before) {
    constexpr std::string_view totals[] = {"cycles", "gc.pause", "gc.work", "gc.skipped",
                                           "gc.reclaimed"};
    for (const auto &[name, value] : read_gc_counters()) {
        bool is_total = false;
        for (std::string_view part : totals)
            is_total |= name.find(part) != std::string::npos;
        report(state, name.c_str(), is_total ? value - before.at(name) : value);
    }
}

// The process that restores huge pages shares its parent's.
static bool has_own_memory(pid_t child, pid_t parent) {
    const long order = syscall(SYS_kcmp, child, parent, KCMP_VM, 0, 0);
    if (order < 0 && errno != ESRCH)
        err(EXIT_FAILURE, "kcmp");
    return order > 0;
}

// A child may end at any moment, and then counts for nothing.
static size_t sample_children(pid_t parent) {
    size_t most = 0;
    std::error_code ignored;
    std::string threads = "/proc/" + std::to_string(parent) + "/task";
    for (const auto &thread : std::filesystem::directory_iterator(threads, ignored)) {
        std::ifstream children(thread.path() / "children");
        for (pid_t child = 0; children >> child;) {
            std::string path = "/proc/" + std::to_string(child) + "/smaps_rollup";
            if (child != getpid() && has_own_memory(child, parent))
                most = std::max(most, kernel_figure(path.c_str(), "Private_Dirty:").value_or(0));
        }
    }
    return most;
}

size_t most_private_to_a_child(const std::function<void()> &work) {
    struct Shared {
        std::atomic<bool> is_done;
        size_t most;
    };
    // Short beside a cycle, whose copies are at their most just before it ends.
    constexpr useconds_t rest_microseconds = 1000;

    if (access("/proc/thread-self/children", R_OK) != 0)
        err(EXIT_FAILURE, "/proc/thread-self/children");
    auto *shared = new (map_memory(sizeof(Shared), MAP_SHARED)) Shared{};
    const pid_t parent = getpid(), sampler = fork();
    if (sampler < 0)
        err(EXIT_FAILURE, "fork");
    if (sampler == 0) {
        for (; !shared->is_done && getppid() == parent; usleep(rest_microseconds))
            shared->most = std::max(shared->most, sample_children(parent));
        _exit(EXIT_SUCCESS);
    }
    work();
    shared->is_done = true;
    expect_success(sampler);
    return shared->most;
}
