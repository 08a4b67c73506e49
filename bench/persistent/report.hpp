// Each program measures one thing, named by its arguments, and prints one number.

#pragma once

#include <chrono>
#include <cstdio>
#include <exception>
#include <span>

class Stopwatch {
  public:
    [[nodiscard]] double seconds() const {
        return std::chrono::duration<double>(Clock::now() - start).count();
    }

  private:
    using Clock = std::chrono::steady_clock;
    Clock::time_point start = Clock::now();
};

inline int report(int count, char **arguments, double (*measure)(std::span<char *>)) {
    try {
        std::printf("%.9g\n", measure({arguments + 1, static_cast<size_t>(count - 1)}));
        return 0;
    } catch (const std::exception &error) {
        (void)std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
