/* Units of size and time, and the integer arithmetic that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PH_KIB ((size_t)1 << 10)
#define PH_MIB ((size_t)1 << 20)

/* Times are in nanoseconds. */
#define PH_MICROSECOND UINT64_C(1000)
#define PH_MILLISECOND (1000 * PH_MICROSECOND)
#define PH_SECOND (1000 * PH_MILLISECOND)

static inline size_t ph_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t ph_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t ph_clamp(size_t value, size_t low, size_t high) {
    return ph_min(ph_max(value, low), high);
}

/* Saturating subtraction: returns by how much `a` exceeds `b`, which is 0 if it does not. */
static inline size_t ph_excess(size_t a, size_t b) {
    return a > b ? a - b : 0;
}

/* In these two, `unit` must be a power of two. */
static inline size_t ph_round_down(size_t value, size_t unit) {
    return value & ~(unit - 1);
}

static inline size_t ph_round_up(size_t value, size_t unit) {
    return ph_round_down(value + unit - 1, unit);
}

/* Returns the logarithm rounded down. `value` must not be 0. */
static inline size_t ph_log2(size_t value) {
    return (size_t)(63 - __builtin_clzll(value));
}
