// PROGRAM load|open|look-up|update-1|update-1-idle|update-1000 FILE MEGABYTES: the seconds that one
// takes. `written-1000` gives the bytes that update-1000 writes.

#include "bench/persistent/report.hpp"
#include "bench/persistent/store.hpp"
#include "bench/workloads/random.hpp"

#include <algorithm>
#include <fstream>
#include <thread>
#include <unistd.h>
#include <vector>

namespace {

constexpr size_t look_ups = 5'000'000;
constexpr size_t opens = 101;
constexpr size_t idle_threads = 256;

void choose_keys(std::vector<uint64_t> &keys, size_t count, Random &random) {
    std::ranges::generate(keys, [&] { return random.below(count); });
}

void open_and_warm(const char *path, size_t count) {
    store::open(path);
    warm(count);
}

double time_look_ups(const char *path, size_t count) {
    Random random;
    std::vector<uint64_t> keys(look_ups);
    choose_keys(keys, count, random);
    open_and_warm(path, count);
    const Stopwatch watch;
    look_up_and_check(keys);
    const double seconds = watch.seconds();
    store::close();
    return seconds / look_ups;
}

// All that this process has passed to write and its relatives.
double bytes_written() {
    std::ifstream counts("/proc/self/io");
    std::string name;
    for (double value = 0; counts >> name >> value;)
        if (name == "wchar:")
            return value;
    throw std::runtime_error("the system does not count what is written");
}

struct Cost {
    double seconds, bytes;
};

// Closing counts, so that no work is left over. Large batches run until the longest log has filled.
Cost cost_of_updates(const char *path, size_t count, size_t batch) {
    const double seconds_of_updates = batch == 1 ? 3 : 12;
    Random random;
    std::vector<uint64_t> keys(batch);
    open_and_warm(path, count);
    // A value that an earlier run had written would be no change.
    const auto first =
        static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
    const double written_before = bytes_written();
    const Stopwatch watch;
    uint64_t rounds = 0;
    for (; watch.seconds() < seconds_of_updates; rounds++) {
        choose_keys(keys, count, random);
        store::update(keys, first + rounds);
    }
    store::close();
    const auto commits = static_cast<double>(rounds);
    const Cost cost{watch.seconds() / commits, (bytes_written() - written_before) / commits};
    (void)std::fprintf(stderr, "%.0f commits of %g s and %.0f bytes\n", commits, cost.seconds,
                       cost.bytes);
    return cost;
}

// The median, up to the first value.
double time_opening(const char *path, size_t count) {
    std::vector<double> times;
    const std::array<uint64_t, 1> key{count / 2};
    while (times.size() < opens) {
        const Stopwatch watch;
        store::open(path);
        look_up_and_check(key);
        times.push_back(watch.seconds());
        store::close();
    }
    std::ranges::sort(times);
    return times[opens / 2];
}

double measure(std::span<char *> arguments) {
    const std::string name = arguments.size() == 3 ? arguments[0] : "";
    const size_t count = name.empty() ? 0 : std::stoul(arguments[2]) * 1'000'000 / record_size;
    if (name == "open")
        return time_opening(arguments[1], count);
    if (name == "look-up")
        return time_look_ups(arguments[1], count);
    for (size_t started = 0; name == "update-1-idle" && started < idle_threads; started++)
        std::thread(pause).detach();
    if (name == "update-1" || name == "update-1-idle")
        return cost_of_updates(arguments[1], count, 1).seconds;
    if (name == "update-1000")
        return cost_of_updates(arguments[1], count, 1000).seconds;
    if (name == "written-1000")
        return cost_of_updates(arguments[1], count, 1000).bytes;
    if (name != "load")
        throw std::runtime_error("usage: WORKLOAD FILE MEGABYTES");
    const Stopwatch watch;
    store::load(arguments[1], count);
    return watch.seconds();
}

} // namespace

int main(int count, char **arguments) {
    return report(count, arguments, measure);
}
