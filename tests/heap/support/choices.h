/* Where a test's decisions come from: a seed, or a fuzzer's input. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct choices {
    uint64_t seed;
    const uint8_t *next, *end; /* if set, used instead of the seed; zeroes follow the end */
};

/* Makes every bit of the result depend on every bit of the value. */
static inline uint64_t scramble(uint64_t value) {
    for (int round = 0; round < 2; round++)
        value = (value ^ value >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return value ^ value >> 32;
}

/* A number below `bound`. */
static inline size_t choose(struct choices *choices, size_t bound) {
    if (!choices->end)
        return scramble(choices->seed += UINT64_C(0x9e3779b97f4a7c15)) % bound;
    size_t value = 0;
    for (size_t range = bound - 1; range && choices->next < choices->end; range >>= 8)
        value = value << 8 | *choices->next++;
    return value % bound;
}

static inline bool one_in(struct choices *choices, size_t odds) {
    return choose(choices, odds) == odds - 1;
}
