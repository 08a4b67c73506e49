// The hash table that both heaps hold. `Link` is how a heap points to a block.

#pragma once

#include "bench/persistent/store.hpp"

#include <bit>

template <typename Link> struct Record {
    Link next;
    uint64_t key;
    Value value;
};

template <typename Link> struct Table {
    Link buckets;
    int shift;
};

inline size_t bucket_count(size_t records) {
    return std::bit_ceil(records);
}

inline int shift_for(size_t records) {
    return std::countl_zero(bucket_count(records)) + 1;
}

inline size_t bucket_of(uint64_t key, int shift) {
    return key * 0x9e3779b97f4a7c15 >> shift;
}

template <typename Link, typename Follow>
Value &find(const Table<Link> &table, uint64_t key, Follow follow) {
    Link link = static_cast<Link *>(follow(table.buckets))[bucket_of(key, table.shift)];
    for (;;) {
        auto *record = static_cast<Record<Link> *>(follow(link));
        if (record->key == key)
            return record->value;
        link = record->next;
    }
}

template <typename Link, typename Follow>
uint64_t sum_of(const Table<Link> &table, std::span<const uint64_t> keys, Follow follow) {
    uint64_t sum = 0;
    for (const uint64_t key : keys)
        sum += find(table, key, follow)[0];
    return sum;
}
