// PROGRAM load|open|look-up|update-1|update-1000 FILE MEGABYTES: the seconds that one takes.

#include "bench/persistent/report.hpp"
#include "bench/persistent/store.hpp"
#include "bench/workloads/random.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace {

constexpr size_t look_ups = 5'000'000;
constexpr size_t opens = 101;
// Long enough for several checkpoints of the longest log.
constexpr double seconds_of_updates = 3;

void choose_keys(std::vector<uint64_t> &keys, size_t count, Random &random) {
    std::ranges::generate(keys, [&] { return random.below(count); });
}

void look_up_and_check(std::span<const uint64_t> keys) {
    if (store::look_up(keys) != std::accumulate(keys.begin(), keys.end(), uint64_t{0}))
        throw std::runtime_error("a value is wrong");
}

// As in a server that has been up for a while, every page is mapped.
void open_and_warm(const char *path, size_t count) {
    std::vector<uint64_t> keys(count);
    std::iota(keys.begin(), keys.end(), 0);
    store::open(path);
    look_up_and_check(keys);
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

// Closing counts, so that no work is left over.
double time_updates(const char *path, size_t count, size_t batch) {
    Random random;
    std::vector<uint64_t> keys(batch);
    open_and_warm(path, count);
    // A value that an earlier run had written would be no change.
    const auto first =
        static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
    const Stopwatch watch;
    uint64_t rounds = 0;
    for (; watch.seconds() < seconds_of_updates; rounds++) {
        choose_keys(keys, count, random);
        store::update(keys, first + rounds);
    }
    store::close();
    return watch.seconds() / static_cast<double>(rounds);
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
    if (name == "update-1" || name == "update-1000")
        return time_updates(arguments[1], count, name == "update-1" ? 1 : 1000);
    if (name != "load")
        throw std::runtime_error("usage: load|open|look-up|update-1|update-1000 FILE MEGABYTES");
    const Stopwatch watch;
    store::load(arguments[1], count);
    return watch.seconds();
}

} // namespace

int main(int count, char **arguments) {
    return report(count, arguments, measure);
}
