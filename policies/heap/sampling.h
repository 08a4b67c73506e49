/*
 * Which allocations are sampled, and how many others each stands for.
 *
 * The bytes that a thread asks for are cut into WINDOWS of equal length, and one byte of each is
 * picked at random. A request that has a picked byte is sampled, and stands for a window's worth of
 * bytes. Every byte is as likely to be picked as any other, so estimates have no bias, whatever
 * the program's rhythm. They also vary less than if the gaps were independent.
 */
#pragma once

#include "policies/arithmetic.h"

/* A weight is a number of blocks, in fixed point. */
#define PH_WEIGHT_ONE (UINT64_C(1) << 16)

/* One thread's position in its windows. It starts zeroed. */
struct ph_sampling {
    size_t gap;  /* bytes before the next that is picked */
    size_t rest; /* from that byte to the next window; 0 if none has been picked */
};

/* Counts a request. If true, call ph_sampling_weigh next. */
static inline bool ph_sampling_count(struct ph_sampling *state, size_t request) {
    return __builtin_sub_overflow(state->gap, request, &state->gap);
}

/* SplitMix64's mixing, which makes consecutive numbers look random. */
static inline uint64_t ph_scramble(uint64_t number) {
    number *= UINT64_C(0x9e3779b97f4a7c15);
    number = (number ^ number >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    number = (number ^ number >> 27) * UINT64_C(0x94d049bb133111eb);
    return number ^ number >> 31;
}

/* Returns the request's weight, or 0 if it is not sampled after all. `seed` is new each time. */
static inline uint64_t ph_sampling_weigh(struct ph_sampling *state, size_t request, size_t window,
                                         uint64_t seed) {
    /* A request that covers a whole window was bound to be sampled, and stands only for itself. */
    if (request / 2 >= window) {
        *state = (struct ph_sampling){0};
        return PH_WEIGHT_ONE;
    }
    for (size_t picked = state->rest != 0;; picked++) {
        seed = ph_scramble(seed);
        const size_t offset = seed % window;
        state->gap += state->rest + offset;
        state->rest = window - offset;
        if ((ptrdiff_t)state->gap >= 0)
            return picked * window * PH_WEIGHT_ONE / request;
    }
}

/* Returns the total size of the blocks that a sample of this weight and size stands for. */
static inline uint64_t ph_weighted(uint64_t weight, size_t size) {
    return (uint64_t)((unsigned __int128)weight * size / PH_WEIGHT_ONE);
}
