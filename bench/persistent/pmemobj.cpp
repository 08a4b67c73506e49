// libpmemobj on an ordinary file, where it makes each range durable with msync.

#include "bench/persistent/table.hpp"

#include <algorithm>
#include <libpmemobj.h>

namespace {

// Links are offsets in the pool: half the size of its own kind of pointer, and quicker to follow.
using Offset = uint64_t;

constexpr const char *layout = "table";
// For its headers, its logs and its rounding.
constexpr size_t spare_bytes = size_t{16} << 20;

PMEMobjpool *pool;
Table<Offset> *table;

constexpr auto follow = [](Offset link) -> void * { return reinterpret_cast<char *>(pool) + link; };

void check(bool succeeded) {
    if (!succeeded)
        throw std::runtime_error(pmemobj_errormsg());
}

void adopt(PMEMobjpool *opened) {
    check(opened != nullptr);
    pool = opened;
    table = static_cast<Table<Offset> *>(pmemobj_direct(pmemobj_root(pool, sizeof *table)));
    check(table != nullptr);
}

} // namespace

// Allocating a record costs an msync or more, even in a batch. So they are all cut from one block.
void store::load(const char *path, size_t count) {
    const size_t bucket_bytes = bucket_count(count) * sizeof(Offset);
    const size_t bytes = bucket_bytes + count * record_size;
    adopt(pmemobj_create(path, layout, bytes + spare_bytes, 0600));
    pobj_action reservation{};
    const Offset first = pmemobj_reserve(pool, &reservation, bytes, 0).off;
    check(first != 0);
    auto *buckets = static_cast<Offset *>(follow(first));
    std::fill_n(buckets, bucket_count(count), 0);
    const int shift = shift_for(count);
    for (uint64_t key = 0; key < count; key++) {
        const Offset link = first + bucket_bytes + key * record_size;
        Offset &bucket = buckets[bucket_of(key, shift)];
        new (follow(link)) Record<Offset>{bucket, key, value_for(key, 0)};
        bucket = link;
    }
    pmemobj_persist(pool, buckets, bytes);
    check(pmemobj_publish(pool, &reservation, 1) == 0);
    *table = {first, shift};
    pmemobj_persist(pool, table, sizeof *table);
    close();
}

void store::open(const char *path) {
    adopt(pmemobj_open(path, layout));
}

void store::close() {
    pmemobj_close(pool);
}

uint64_t store::look_up(std::span<const uint64_t> keys) {
    return sum_of(*table, keys, follow);
}

void store::update(std::span<const uint64_t> keys, uint64_t round) {
    check(pmemobj_tx_begin(pool, nullptr, TX_PARAM_NONE) == 0);
    for (const uint64_t key : keys) {
        Value &value = find(*table, key, follow);
        check(pmemobj_tx_add_range_direct(&value, sizeof value) == 0);
        value = value_for(key, round);
    }
    pmemobj_tx_commit();
    check(pmemobj_tx_end() == 0);
}
