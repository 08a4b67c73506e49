#include "lib/os/vm/pointer_filter.h"

#include "lib/os/core/memory.h"
#include "policies/arithmetic.h"

enum {
    WORD = sizeof(uintptr_t),
    /* The bytes that one mask describes. */
    STRIDE = PH_FILTER_STRIDE,
    /* A stride can yield a pointer at every byte, and a mangled one in every word. */
    MAX_PER_STRIDE = STRIDE + STRIDE / WORD,
};

#define ALIGNED_FIFTHS (UINT64_C(0x0101010101010101) << PH_FIFTH_BYTE)

/* The candidates in one stride. */
struct matches {
    uint64_t fifths;  /* a bit for each byte that may be a pointer's fifth */
    uint64_t mangled; /* not 0 if any word may be a mangled pointer */
};

PH_INLINE struct matches match_by_16(const struct ph_pointer_filter *filter, const char *start) {
    struct matches matches = {0};
#pragma GCC unroll 4
    for (size_t at = 0; at < STRIDE; at += sizeof(ph_sixteen_bytes)) {
        matches.fifths |= (uint64_t)ph_filter_sixteen(filter, start + at) << at;
        matches.mangled |= ph_filter_sixteen_mangled(filter, start + at);
    }
    return matches;
}

/* Stores the offsets that a stride's aligned words point to, and returns how many. */
PH_INLINE size_t pick_by_8(const struct ph_pointer_filter *filter, const char *start,
                           size_t *offsets) {
    size_t count = 0;
#pragma GCC unroll 8
    for (size_t at = 0; at < STRIDE; at += WORD) {
        offsets[count] = ph_filter_offset(filter, start + at);
        count += offsets[count] < filter->extent;
    }
    return count;
}

#if defined(__x86_64__)
#include <immintrin.h>
#include <sys/platform/x86.h>

#define WIDE __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define WIDEST __attribute__((target("avx512f,avx512bw,bmi,bmi2,popcnt")))

static enum ph_filter_width widest(void) {
    if (!CPU_FEATURE_ACTIVE(AVX2) || !CPU_FEATURE_ACTIVE(BMI1) || !CPU_FEATURE_ACTIVE(BMI2))
        return PH_FILTER_16_BYTES;
    /* Processors from before VBMI2 lower their clock for AVX-512, and would slow the program. */
    return CPU_FEATURE_ACTIVE(AVX512BW) && CPU_FEATURE_ACTIVE(AVX512_VBMI2) ? PH_FILTER_64_BYTES
                                                                            : PH_FILTER_32_BYTES;
}

WIDE PH_INLINE uint64_t match_bytes(__m256i bytes, ph_sixteen_bytes mask, ph_sixteen_bytes wanted) {
    const __m256i masked = _mm256_and_si256(bytes, _mm256_broadcastsi128_si256((__m128i)mask));
    return (uint32_t)_mm256_movemask_epi8(
        _mm256_cmpeq_epi8(masked, _mm256_broadcastsi128_si256((__m128i)wanted)));
}

WIDE PH_INLINE struct matches match_by_32(const struct ph_pointer_filter *filter,
                                          const char *start) {
    const __m256i mask = _mm256_set1_epi64x((long long)filter->mangled_mask);
    const __m256i mangled = _mm256_set1_epi64x((long long)filter->mangled);
    struct matches matches = {0};
    uint64_t sixths = 0;
#pragma GCC unroll 2
    for (size_t at = 0; at < STRIDE; at += sizeof(__m256i)) {
        const __m256i bytes = _mm256_loadu_si256((const __m256i *)(start + at));
        matches.fifths |= match_bytes(bytes, filter->fifth_mask, filter->fifth) << at;
        sixths |= match_bytes(bytes, filter->sixth_mask, filter->sixth) << at;
        matches.mangled |= (uint32_t)_mm256_movemask_epi8(
            _mm256_cmpeq_epi32(_mm256_and_si256(bytes, mask), mangled));
    }
    matches.fifths &= sixths >> 1 | UINT64_C(1) << 63;
    return matches;
}

/* For each subset of four words, the 32-bit permutation that moves those words to the front. */
#define HALVES(word) 2 * (word), 2 * (word) + 1
#define FRONT(a, b, c, d) \
    { HALVES(a), HALVES(b), HALVES(c), HALVES(d) }
static const _Alignas(sizeof(__m256i)) uint32_t to_front[16][8] = {
    FRONT(0, 0, 0, 0), FRONT(0, 0, 0, 0), FRONT(1, 0, 0, 0), FRONT(0, 1, 0, 0),
    FRONT(2, 0, 0, 0), FRONT(0, 2, 0, 0), FRONT(1, 2, 0, 0), FRONT(0, 1, 2, 0),
    FRONT(3, 0, 0, 0), FRONT(0, 3, 0, 0), FRONT(1, 3, 0, 0), FRONT(0, 1, 3, 0),
    FRONT(2, 3, 0, 0), FRONT(0, 2, 3, 0), FRONT(1, 2, 3, 0), FRONT(0, 1, 2, 3),
};

WIDE PH_INLINE size_t pick_by_32(const struct ph_pointer_filter *filter, const char *start,
                                 size_t *offsets) {
    size_t count = 0;
#pragma GCC unroll 2
    for (size_t at = 0; at < STRIDE; at += sizeof(__m256i)) {
        const __m256i words = _mm256_loadu_si256((const __m256i *)(start + at));
        const __m256i found = (words & (long long)filter->address_mask) - (long long)filter->base;
        const __m256i in_range = ~found & (found - (long long)filter->extent); /* in the sign */
        const unsigned set = (unsigned)_mm256_movemask_pd((__m256d)in_range);
        _mm256_storeu_si256((__m256i *)(offsets + count),
                            _mm256_permutevar8x32_epi32(found, *(const __m256i *)to_front[set]));
        count += (unsigned)__builtin_popcount(set);
    }
    return count;
}

WIDEST PH_INLINE uint64_t match_64_bytes(__m512i bytes, ph_sixteen_bytes mask,
                                         ph_sixteen_bytes wanted) {
    return _mm512_cmpeq_epi8_mask(bytes & _mm512_broadcast_i32x4((__m128i)mask),
                                  _mm512_broadcast_i32x4((__m128i)wanted));
}

WIDEST PH_INLINE struct matches match_by_64(const struct ph_pointer_filter *filter,
                                            const char *start) {
    const __m512i bytes = _mm512_loadu_si512(start);
    const uint64_t sixths = match_64_bytes(bytes, filter->sixth_mask, filter->sixth);
    return (struct matches){
        match_64_bytes(bytes, filter->fifth_mask, filter->fifth) &
            (sixths >> 1 | UINT64_C(1) << 63),
        _mm512_cmpeq_epi32_mask(bytes & (long long)filter->mangled_mask,
                                _mm512_set1_epi64((long long)filter->mangled)),
    };
}

WIDEST PH_INLINE size_t pick_by_64(const struct ph_pointer_filter *filter, const char *start,
                                   size_t *offsets) {
    const __m512i found =
        (_mm512_loadu_si512(start) & (long long)filter->address_mask) - (long long)filter->base;
    const __mmask8 set =
        _mm512_cmplt_epu64_mask(found, _mm512_set1_epi64((long long)filter->extent));
    _mm512_storeu_si512(offsets, _mm512_mask_compress_epi64(found, set, found));
    return (unsigned)__builtin_popcount(set);
}
#else
#define WIDE
#define WIDEST
#define match_by_64 match_by_16
#define pick_by_64 pick_by_8
#define match_by_32 match_by_16
#define pick_by_32 pick_by_8

static enum ph_filter_width widest(void) {
    return PH_FILTER_16_BYTES;
}
#endif

static ph_sixteen_bytes repeat(uintptr_t value, size_t byte) {
    return (ph_sixteen_bytes){0} + (uint8_t)(value >> 8 * byte);
}

void ph_filter_init_with(struct ph_pointer_filter *filter, uintptr_t base, size_t extent,
                         struct ph_mangling mangling) {
    const uintptr_t shared_bits = UINT64_MAX << 1 << ph_log2((base ^ (base + extent)) | 1);
    const uintptr_t address_mask = ph_max(ph_address_space_end(), UINT64_C(1) << 47) - 1;
    const uintptr_t mask = shared_bits & address_mask;
    const uintptr_t mangled_mask = ph_rotate_left(mask, mangling.rotation) >> 32 << 32;
    *filter = (struct ph_pointer_filter){
        .fifth_mask = repeat(mask, PH_FIFTH_BYTE),
        .fifth = repeat(base & mask, PH_FIFTH_BYTE),
        .sixth_mask = repeat(mask, PH_FIFTH_BYTE + 1),
        .sixth = repeat(base & mask, PH_FIFTH_BYTE + 1),
        .address_mask = address_mask,
        .base = base,
        .extent = extent,
        .mangling = mangling,
        .mangled_mask = mangled_mask,
        .mangled = (ph_mangle(mangling, base) & mangled_mask) | 1,
        .width = widest(),
    };
}

struct batch {
    ph_offsets_visitor *visit;
    void *context;
    size_t offsets[PH_FILTER_BATCH];
};

/* The functions that take the count of a batch return the new count. */

PH_INLINE size_t add(const struct ph_pointer_filter *filter, struct batch *batch, size_t count,
                     size_t offset) {
    batch->offsets[count] = offset;
    return count + (offset < filter->extent);
}

PH_INLINE size_t make_room(struct batch *batch, size_t count) {
    if (PH_LIKELY(count <= PH_FILTER_BATCH - MAX_PER_STRIDE))
        return count;
    batch->visit(batch->context, batch->offsets, count);
    return 0;
}

/* Tries every byte offset from `from` up to `to`, without vector instructions. */
static size_t add_each(const struct ph_pointer_filter *filter, struct batch *batch, size_t count,
                       const char *from, const char *to) {
    for (const char *place = from; place < to; place++) {
        count = add(filter, batch, make_room(batch, count), ph_filter_offset(filter, place));
        if ((uintptr_t)place % WORD == 0)
            count = add(filter, batch, count, ph_filter_mangled_offset(filter, place));
    }
    return count;
}

/* Adds a stride's unaligned and mangled pointers, which are rare. */
static PH_NOINLINE size_t add_unusual(const struct ph_pointer_filter *filter, struct batch *batch,
                                      size_t count, const char *start, uint64_t fifths,
                                      bool mangled) {
    for (; fifths; fifths &= fifths - 1)
        count = add(filter, batch, count,
                    ph_filter_offset(filter, start + __builtin_ctzll(fifths) - PH_FIFTH_BYTE));
    for (size_t at = 0; mangled && at < STRIDE; at += WORD)
        count = add(filter, batch, count, ph_filter_mangled_offset(filter, start + at));
    return count;
}

/*
 * Defines the main loop for one vector width. `start` and `end` are aligned, and a stride or more
 * apart. The last stride may overlap the one before. Only pointers wholly between them are added.
 */
#define ADD_STRIDES(name, target, match, pick)                                                   \
    static target size_t name(const struct ph_pointer_filter *shared, struct batch *batch,       \
                              const char *start, const char *end) {                              \
        const struct ph_pointer_filter filter = *shared;                                         \
        const char *const last = end - STRIDE;                                                   \
        uint64_t wanted = UINT64_MAX << PH_FIFTH_BYTE;                                           \
        size_t count = 0;                                                                        \
        for (;; start += STRIDE, wanted = UINT64_MAX) {                                          \
            uint64_t picked = ALIGNED_FIFTHS;                                                    \
            if (PH_UNLIKELY(start >= last)) {                                                    \
                wanted = wanted << (start - last) & UINT64_MAX >> (WORD - PH_FIFTH_BYTE - 1);    \
                picked = start == last ? picked : 0;                                             \
                start = last;                                                                    \
            }                                                                                    \
            const struct matches matches = match(&filter, start);                                \
            const uint64_t fifths = matches.fifths & wanted;                                     \
            if (fifths & picked)                                                                 \
                count += pick(&filter, start, batch->offsets + count);                           \
            if (PH_UNLIKELY((fifths & ~picked) | matches.mangled))                               \
                count =                                                                          \
                    add_unusual(shared, batch, count, start, fifths & ~picked, matches.mangled); \
            count = make_room(batch, count);                                                     \
            if (start == last)                                                                   \
                return count;                                                                    \
        }                                                                                        \
    }

ADD_STRIDES(add_strides, , match_by_16, pick_by_8)
ADD_STRIDES(add_wide_strides, WIDE, match_by_32, pick_by_32)
ADD_STRIDES(add_widest_strides, WIDEST, match_by_64, pick_by_64)

void ph_filter_run(const struct ph_pointer_filter *filter, const char *bytes, size_t size,
                   ph_offsets_visitor *visit, void *context) {
    if (size < WORD)
        return;
    struct batch batch;
    batch.visit = visit;
    batch.context = context;
    const char *const stop = bytes + size - (WORD - 1);
    const char *const start = (const char *)ph_round_up((uintptr_t)bytes, WORD);
    const char *const end = (const char *)ph_round_down((uintptr_t)bytes + size, WORD);

    size_t count = 0;
    if (filter->width == PH_FILTER_SCALAR || end - start < STRIDE) {
        count = add_each(filter, &batch, count, bytes, stop);
    } else {
        count = filter->width == PH_FILTER_64_BYTES ? add_widest_strides(filter, &batch, start, end)
                : filter->width == PH_FILTER_32_BYTES ? add_wide_strides(filter, &batch, start, end)
                                                      : add_strides(filter, &batch, start, end);
        count = add_each(filter, &batch, count, bytes, start);
        count = add_each(filter, &batch, count, end - (WORD - 1), stop);
    }
    if (count)
        visit(context, batch.offsets, count);
}
