// A chained hash table from numbers to boxed values, which doubles as it fills.

#pragma once

#include "collector.hpp"

class Table {
    struct Value {
        size_t key, version, check;
    };
    struct Entry {
        Entry *next;
        size_t key;
        Value *value;
    };

  public:
    static constexpr size_t value_bytes = footprint(sizeof(Value));
    static constexpr size_t entry_bytes = footprint(sizeof(Entry)) + value_bytes + sizeof(void *);

    // The key must be absent.
    void insert(size_t key, size_t version) {
        if (++count > size_t{1} << bits)
            grow();
        Entry *entry = make<Entry>();
        entry->key = key;
        entry->value = box(key, version);
        link(entry);
    }

    // The key must be present. Returns the version that it had.
    size_t remove(size_t key) {
        Entry **place = &bucket(key);
        while (*place != nullptr && (*place)->key != key)
            place = &(*place)->next;
        expect_intact(*place != nullptr);
        size_t version = version_of(*place);
        *place = (*place)->next;
        count--;
        return version;
    }

    size_t sum_of_versions() const {
        size_t sum = 0;
        for (const Entry *entry : std::span(buckets, size_t{1} << bits)) {
            for (; entry != nullptr; entry = entry->next)
                sum += version_of(entry);
        }
        return sum;
    }

  private:
    static Value *box(size_t key, size_t version) {
        Value *value = make_pointer_free<Value>(1);
        *value = {key, version, key ^ version};
        return value;
    }

    static size_t version_of(const Entry *entry) {
        const Value *value = entry->value;
        expect_intact(value->key == entry->key && value->check == (value->key ^ value->version));
        return value->version;
    }

    Entry *&bucket(size_t key) {
        constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
        return buckets[key * golden_ratio >> (64 - bits)];
    }

    void link(Entry *entry) {
        entry->next = std::exchange(bucket(entry->key), entry);
    }

    void grow() {
        std::span<Entry *> old(buckets, size_t{1} << bits);
        buckets = make<Entry *>(size_t{1} << ++bits);
        for (Entry *entry : old) {
            while (entry != nullptr)
                link(std::exchange(entry, entry->next));
        }
    }

    size_t count = 0;
    unsigned bits = 4;
    Entry **buckets = make<Entry *>(size_t{1} << bits);
};
