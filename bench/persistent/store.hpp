// A durable map from numbers to values. Each contender is linked into a program of its own.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

using Value = std::array<uint64_t, 14>;

// With its key and a link, a value takes this much.
constexpr size_t record_size = sizeof(Value) + 2 * sizeof(uint64_t);

inline Value value_for(uint64_t key, uint64_t round) {
    Value value;
    value.fill(round);
    value[0] = key;
    return value;
}

// Failures throw.
namespace store {

// Makes a file with the keys from 0 up to `count`, durably, and closes it.
void load(const char *path, size_t count);

void open(const char *path);
void close();

// The sum of the first words of their values.
uint64_t look_up(std::span<const uint64_t> keys);

// Gives each a new value, in one durable transaction.
void update(std::span<const uint64_t> keys, uint64_t round);

// The rest is only for sharing.cpp, which libpmemobj cannot run.

// Opens the file for look-ups in its latest commit, until the next refresh.
void open_to_read(const char *path);
void refresh();

void update_and_roll_back(uint64_t key);

} // namespace store

inline void look_up_and_check(std::span<const uint64_t> keys) {
    if (store::look_up(keys) != std::accumulate(keys.begin(), keys.end(), uint64_t{0}))
        throw std::runtime_error("a value is wrong");
}

// As in a server that has been up for a while, every page is mapped.
inline void warm(size_t count) {
    std::vector<uint64_t> keys(count);
    std::iota(keys.begin(), keys.end(), 0);
    look_up_and_check(keys);
}
