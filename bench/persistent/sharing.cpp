// PROGRAM roll-back|refresh FILE MEGABYTES: the seconds that one takes, for one changed record.
// PROGRAM overlapping|refreshing FILE MEGABYTES: the most bytes on disk, beside two such readers.

#include "bench/persistent/report.hpp"
#include "bench/persistent/store.hpp"
#include "bench/workloads/random.hpp"

#include <algorithm>
#include <csignal>
#include <sys/stat.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace {

constexpr size_t repeats = 2000;
constexpr double seconds_beside_readers = 10;
constexpr std::chrono::milliseconds query_time{20};

void require(bool holds, const char *complaint) {
    if (!holds)
        throw std::runtime_error(complaint);
}

template <typename Body> pid_t start_process(Body body) {
    const pid_t child = fork();
    require(child >= 0, "cannot fork");
    if (child == 0) {
        body();
        _exit(0);
    }
    return child;
}

void update(size_t count, size_t batch, Random &random) {
    std::vector<uint64_t> keys(batch);
    std::ranges::generate(keys, [&] { return random.below(count); });
    // A value that an earlier run had written would be no change.
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    store::update(keys, static_cast<uint64_t>(now.count()));
}

double time_rollbacks(const char *path, size_t count) {
    Random random;
    store::open(path);
    warm(count);
    store::update_and_roll_back(0);
    const Stopwatch watch;
    for (size_t round = 0; round < repeats; round++)
        store::update_and_roll_back(random.below(count));
    const double seconds = watch.seconds();
    store::close();
    return seconds / repeats;
}

// The writer commits when it is stopped and continued, and only the reader is timed.
double time_refreshes(const char *path, size_t count) {
    const pid_t writer = start_process([&] {
        Random random;
        store::open(path);
        for (size_t round = 0; round < repeats; round++) {
            require(raise(SIGSTOP) == 0, "cannot stop");
            update(count, 1, random);
        }
        store::close();
    });
    waitpid(writer, nullptr, WUNTRACED);
    store::open_to_read(path);
    warm(count);
    double seconds = 0;
    for (size_t round = 0; round < repeats; round++) {
        kill(writer, SIGCONT);
        waitpid(writer, nullptr, WUNTRACED);
        const Stopwatch watch;
        store::refresh();
        seconds += watch.seconds();
    }
    return seconds / repeats;
}

void read_for_ever(const char *path, size_t count, bool refreshes) {
    const std::array<uint64_t, 1> key{count / 2};
    for (store::open_to_read(path);;) {
        std::this_thread::sleep_for(query_time);
        require(store::look_up(key) == key[0], "a value is wrong");
        if (refreshes) {
            store::refresh();
        } else {
            store::close();
            store::open_to_read(path);
        }
    }
}

double most_bytes_on_disk(const char *path, size_t count, bool refreshes) {
    std::array<pid_t, 2> readers{};
    for (pid_t &reader : readers) {
        reader = start_process([&] { read_for_ever(path, count, refreshes); });
        std::this_thread::sleep_for(query_time / 2);
    }
    Random random;
    struct stat status {};
    blkcnt_t most = 0;
    store::open(path);
    for (const Stopwatch watch; watch.seconds() < seconds_beside_readers;) {
        update(count, 100, random);
        require(stat(path, &status) == 0, "the file has gone");
        most = std::max(most, status.st_blocks);
    }
    for (const pid_t reader : readers) {
        int end = 0;
        kill(reader, SIGKILL);
        waitpid(reader, &end, 0);
        require(WIFSIGNALED(end) && WTERMSIG(end) == SIGKILL, "a reader has failed");
    }
    store::close();
    return static_cast<double>(most) * 512;
}

double measure(std::span<char *> arguments) {
    const std::string name = arguments.size() == 3 ? arguments[0] : "";
    const size_t count = name.empty() ? 0 : std::stoul(arguments[2]) * 1'000'000 / record_size;
    if (name == "roll-back")
        return time_rollbacks(arguments[1], count);
    if (name == "refresh")
        return time_refreshes(arguments[1], count);
    require(name == "overlapping" || name == "refreshing",
            "usage: roll-back|refresh|overlapping|refreshing FILE MEGABYTES");
    return most_bytes_on_disk(arguments[1], count, name == "refreshing");
}

} // namespace

int main(int count, char **arguments) {
    return report(count, arguments, measure);
}
