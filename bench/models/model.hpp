// Models: workloads that imitate what servers and tools do, named model/NAME/SIZE.
//
// They were written from how such programs behave, and from no allocator's design. Unlike the loops
// of the speed suite, they use the memory that they allocate. `scale` is 1, 10 or 100, and
// multiplies what a model holds at once; the work stays about the same.

#pragma once

#include "bench/workloads/blocks.hpp"

#include <algorithm>

// Defining one of these registers a model at its three sizes. All of `run` is timed.
struct Model {
    Model(const std::string &name, void (*run)(size_t scale)) {
        for (auto size : {std::pair{"small", 1U}, {"usual", 10U}, {"tenfold", 100U}}) {
            Workload("model/" + name + "/" + size.first,
                     [=](State &state) { timed(state, [=] { run(size.second); }); });
        }
    }
};

// A Pareto distribution: one value in n is more than n times `least`, up to `most`.
inline size_t heavy_tailed(Random &random, size_t least, size_t most) {
    constexpr size_t resolution = size_t{1} << 24;
    return std::min(most, least * resolution / random.between(1, resolution));
}

// Bytes that are appended to, with room that doubles.
class Text {
  public:
    Text() = default;
    Text(Text &&other) noexcept
        : bytes(std::exchange(other.bytes, nullptr)), used(other.used), room(other.room) {}
    ~Text() {
        free(bytes);
    }

    void append(size_t more) {
        if (used + more > room) {
            room = std::max(2 * room, used + more);
            bytes = checked(realloc(bytes, room));
        }
        memset(bytes + used, 'x', more);
        used += more;
    }

    size_t size() const {
        return used;
    }

  private:
    char *bytes = nullptr;
    size_t used = 0, room = 0;
};
