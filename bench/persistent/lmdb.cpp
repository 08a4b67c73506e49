// LMDB with its default durability, integer keys, and its quick way to load sorted ones.

#include "bench/persistent/store.hpp"

#include <cstring>
#include <lmdb.h>
#include <utility>

namespace {

constexpr size_t map_size = size_t{1} << 36;

MDB_env *environment;
MDB_dbi database;
MDB_txn *view; // a reader's

void check(int error) {
    if (error != 0)
        throw std::runtime_error(mdb_strerror(error));
}

MDB_txn *begin(unsigned flags) {
    MDB_txn *transaction = nullptr;
    check(mdb_txn_begin(environment, nullptr, flags, &transaction));
    return transaction;
}

void put(MDB_txn *transaction, uint64_t key, uint64_t round, unsigned flags) {
    Value value = value_for(key, round);
    MDB_val key_bytes{sizeof key, &key};
    MDB_val value_bytes{sizeof value, &value};
    check(mdb_put(transaction, database, &key_bytes, &value_bytes, flags));
}

} // namespace

void store::open(const char *path) {
    check(mdb_env_create(&environment));
    check(mdb_env_set_mapsize(environment, map_size));
    check(mdb_env_open(environment, path, MDB_NOSUBDIR, 0600));
    MDB_txn *transaction = begin(0);
    check(mdb_dbi_open(transaction, nullptr, MDB_INTEGERKEY, &database));
    check(mdb_txn_commit(transaction));
}

void store::close() {
    if (view != nullptr)
        mdb_txn_abort(std::exchange(view, nullptr));
    mdb_env_close(environment);
}

void store::load(const char *path, size_t count) {
    open(path);
    MDB_txn *transaction = begin(0);
    for (uint64_t key = 0; key < count; key++)
        put(transaction, key, 0, MDB_APPEND);
    check(mdb_txn_commit(transaction));
    close();
}

uint64_t store::look_up(std::span<const uint64_t> keys) {
    MDB_txn *transaction = view != nullptr ? view : begin(MDB_RDONLY);
    uint64_t sum = 0;
    for (uint64_t key : keys) {
        MDB_val key_bytes{sizeof key, &key};
        MDB_val value_bytes;
        check(mdb_get(transaction, database, &key_bytes, &value_bytes));
        uint64_t first = 0;
        std::memcpy(&first, value_bytes.mv_data, sizeof first);
        sum += first;
    }
    if (view == nullptr)
        mdb_txn_abort(transaction);
    return sum;
}

void store::update(std::span<const uint64_t> keys, uint64_t round) {
    MDB_txn *transaction = begin(0);
    for (const uint64_t key : keys)
        put(transaction, key, round, 0);
    check(mdb_txn_commit(transaction));
}

void store::open_to_read(const char *path) {
    check(mdb_env_create(&environment));
    check(mdb_env_set_mapsize(environment, map_size));
    check(mdb_env_open(environment, path, MDB_NOSUBDIR | MDB_RDONLY, 0600));
    view = begin(MDB_RDONLY);
    check(mdb_dbi_open(view, nullptr, MDB_INTEGERKEY, &database));
}

void store::refresh() {
    mdb_txn_reset(view);
    check(mdb_txn_renew(view));
}

void store::update_and_roll_back(uint64_t key) {
    MDB_txn *transaction = begin(0);
    put(transaction, key, 1, 0);
    mdb_txn_abort(transaction);
}
