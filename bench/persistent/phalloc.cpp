#include "bench/persistent/native.hpp"
#include "bench/persistent/table.hpp"

namespace {

// A load of up to 1 GiB is one commit, as it is one transaction for the peers.
constexpr size_t records_per_commit = (size_t{1} << 30) / record_size;

phalloc_heap *heap;
Table<void *> *table;

constexpr auto follow = [](void *link) { return link; };

} // namespace

void store::load(const char *path, size_t count) {
    heap = checked(phalloc_open(path, nullptr));
    auto *buckets = static_cast<void **>(
        checked(phalloc_heap_calloc(heap, bucket_count(count), sizeof(void *))));
    table = new (checked(phalloc_heap_malloc(heap, sizeof *table)))
        Table<void *>{buckets, shift_for(count)};
    check(phalloc_root_set(heap, "table", table));
    for (uint64_t key = 0; key < count; key++) {
        void *&bucket = buckets[bucket_of(key, table->shift)];
        bucket = new (checked(phalloc_heap_malloc(heap, record_size)))
            Record<void *>{bucket, key, value_for(key, 0)};
        if ((key + 1) % records_per_commit == 0)
            check(phalloc_commit(heap));
    }
    close();
}

void store::open(const char *path) {
    heap = checked(phalloc_open(path, nullptr));
    table = static_cast<Table<void *> *>(checked(phalloc_root_get(heap, "table")));
}

void store::close() {
    check(phalloc_close(heap));
}

uint64_t store::look_up(std::span<const uint64_t> keys) {
    return sum_of(*table, keys, follow);
}

void store::update(std::span<const uint64_t> keys, uint64_t round) {
    for (const uint64_t key : keys)
        find(*table, key, follow) = value_for(key, round);
    check(phalloc_commit(heap));
}

void store::open_to_read(const char *path) {
    phalloc_open_options options{};
    options.flags = PHALLOC_OPEN_READ_ONLY;
    heap = checked(phalloc_open(path, &options));
    table = static_cast<Table<void *> *>(checked(phalloc_root_get(heap, "table")));
}

void store::refresh() {
    check(phalloc_refresh(heap) < 0 ? -1 : 0);
}

void store::update_and_roll_back(uint64_t key) {
    find(*table, key, follow)[1]++;
    check(phalloc_rollback(heap));
}
