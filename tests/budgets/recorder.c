#include "tests/budgets/recorder.h"

#include "lib/heap/space/types.h"
#include "tests/heap/support/require.h"

#include <string.h>

/* Several times what any workload touches. */
enum { TABLE_BITS = 19, TABLE_SIZE = 1 << TABLE_BITS };

static struct line table[TABLE_SIZE];
static size_t lines;
static _Thread_local uint32_t own_bit;

void recorder_start(unsigned thread) {
    own_bit = 1U << thread;
}

void recorder_stop(void) {
    own_bit = 0;
}

static struct line *find(uintptr_t address) {
    address = ph_round_down(address, PH_CACHE_LINE);
    size_t index = address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TABLE_BITS);
    while (table[index].address && table[index].address != address)
        index = (index + 1) % TABLE_SIZE;
    if (!table[index].address)
        REQUIRE(++lines < TABLE_SIZE / 2);
    table[index].address = address;
    return &table[index];
}

/* `writer` is NULL for a load. */
static void note(const volatile void *start, size_t size, const void *writer) {
    if (!own_bit || !size)
        return;
    for (uintptr_t address = ph_round_down((uintptr_t)start, PH_CACHE_LINE);
         address < (uintptr_t)start + size; address += PH_CACHE_LINE) {
        struct line *line = find(address);
        line->users |= own_bit;
        if (writer) {
            line->writers |= own_bit;
            line->writes[ph_lowest_bit(own_bit)]++;
            line->last_writer = writer;
        }
    }
}

#define NOTE_READ(address, size) note(address, size, NULL)
#define NOTE_WRITE(address, size) note(address, size, __builtin_return_address(0))

void recorder_note_write(const void *address) {
    NOTE_WRITE(address, 1);
}

const struct line *recorder_next_shared(const struct line *previous) {
    for (const struct line *line = previous ? previous + 1 : table; line < table + TABLE_SIZE;
         line++)
        if (line->writers && ph_count_bits(line->users) > 1)
            return line;
    return NULL;
}

size_t recorder_contested_writes(const struct line *line) {
    size_t sum = 0, most = 0;
    for (size_t thread = 0; thread < RECORDER_THREADS; thread++) {
        sum += line->writes[thread];
        most = ph_max(most, line->writes[thread]);
    }
    return sum > most ? sum - most : 1;
}

bool recorder_has_two_writers(const void *address) {
    return ph_count_bits(find((uintptr_t)address)->writers) > 1;
}

/*
 * What gcc and clang call. Their last arguments, the memory orders, are left out: the strongest
 * order serves for all.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses, readability-non-const-parameter) */

#define HOOK(result, name, parameters, ...) \
    result __tsan_##name parameters;        \
    result __tsan_##name parameters {       \
        __VA_ARGS__                         \
    }

HOOK(void, init, (void), )
HOOK(void, func_entry, (void), )
HOOK(void, func_exit, (void), )
HOOK(void, atomic_signal_fence, (void), )
HOOK(void, atomic_thread_fence, (void), atomic_thread_fence(memory_order_seq_cst);)
HOOK(void, read_range, (void *address, size_t size), NOTE_READ(address, size);)
HOOK(void, write_range, (void *address, size_t size), NOTE_WRITE(address, size);)
HOOK(void *, memset, (void *to, int byte, size_t size), NOTE_WRITE(to, size);
     return memset(to, byte, size);)

#define COPY(name)                                                                       \
    HOOK(void *, name, (void *to, const void *from, size_t size), NOTE_READ(from, size); \
         NOTE_WRITE(to, size); return memmove(to, from, size);)

COPY(memcpy)
COPY(memmove)

#define PLAIN(size)                                                              \
    HOOK(void, read##size, (void *address), NOTE_READ(address, size);)           \
    HOOK(void, write##size, (void *address), NOTE_WRITE(address, size);)         \
    HOOK(void, unaligned_read##size, (void *address), NOTE_READ(address, size);) \
    HOOK(void, unaligned_write##size, (void *address), NOTE_WRITE(address, size);)

PLAIN(1)
PLAIN(2)
PLAIN(4)
PLAIN(8)
PLAIN(16)

#define UPDATE(bits, type, name)                                                                  \
    HOOK(type, atomic##bits##_##name, (_Atomic type *at, type value), NOTE_WRITE(at, sizeof *at); \
         return atomic_##name(at, value);)

/* A compare-and-exchange that fails also takes the line for writing. */
#define SWAP(bits, type, name)                                                       \
    HOOK(int, atomic##bits##_##name, (_Atomic type *at, type *expected, type value), \
         NOTE_WRITE(at, sizeof *at);                                                 \
         return atomic_compare_exchange_strong(at, expected, value);)

#define ATOMIC(bits, type)                                                                       \
    HOOK(type, atomic##bits##_load, (_Atomic type *at), NOTE_READ(at, sizeof *at); return *at;)  \
    HOOK(void, atomic##bits##_store, (_Atomic type *at, type value), NOTE_WRITE(at, sizeof *at); \
         *at = value;)                                                                           \
    HOOK(type, atomic##bits##_compare_exchange_val, (_Atomic type *at, type old, type value),    \
         NOTE_WRITE(at, sizeof *at);                                                             \
         atomic_compare_exchange_strong(at, &old, value); return old;)                           \
    SWAP(bits, type, compare_exchange_strong)                                                    \
    SWAP(bits, type, compare_exchange_weak)                                                      \
    UPDATE(bits, type, exchange)                                                                 \
    UPDATE(bits, type, fetch_add)                                                                \
    UPDATE(bits, type, fetch_sub)                                                                \
    UPDATE(bits, type, fetch_and)                                                                \
    UPDATE(bits, type, fetch_or)

ATOMIC(8, uint8_t)
ATOMIC(16, uint16_t)
ATOMIC(32, uint32_t)
ATOMIC(64, uint64_t)

/* NOLINTEND(bugprone-macro-parentheses, readability-non-const-parameter) */
