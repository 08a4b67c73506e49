/*
 * The pointer filter: finds the values in any bytes that point into one range of addresses.
 *
 * All addresses in the range share most bits of their fifth and sixth bytes, so a vector compare
 * finds the few candidates at every byte offset at once. The bits above an address are ignored, so
 * tagged pointers and NaN boxes count. So do aligned pointers that libc has mangled (mangling.h).
 */
#pragma once

#include "lib/os/core/compiler.h"
#include "lib/os/vm/mangling.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t ph_sixteen_bytes __attribute__((vector_size(16)));

#if defined(__x86_64__)
#include <emmintrin.h>

/* Returns a bit for each byte. Each byte must be 0 or 0xff. */
PH_INLINE unsigned ph_bits_of_bytes(ph_sixteen_bytes bytes) {
    return (unsigned)_mm_movemask_epi8((__m128i)bytes);
}
#else
#include <arm_neon.h>

PH_INLINE unsigned ph_bits_of_bytes(ph_sixteen_bytes bytes) {
    const ph_sixteen_bytes weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    const uint8x16_t bits = (uint8x16_t)(bytes & weights);
    return vaddv_u8(vget_low_u8(bits)) | (unsigned)vaddv_u8(vget_high_u8(bits)) << 8;
}
#endif

enum ph_filter_width {
    PH_FILTER_SCALAR,
    PH_FILTER_16_BYTES,
    PH_FILTER_32_BYTES,
    PH_FILTER_64_BYTES
};

struct ph_pointer_filter {
    ph_sixteen_bytes fifth_mask, fifth, sixth_mask, sixth; /* each is one byte, repeated */
    uintptr_t address_mask, base;
    size_t extent;
    struct ph_mangling mangling;
    /* The bits that mangled pointers share in their upper halves. No lower half can match. */
    uintptr_t mangled_mask, mangled;
    enum ph_filter_width width; /* the widest that this processor has */
};

void ph_filter_init_with(struct ph_pointer_filter *filter, uintptr_t base, size_t extent,
                         struct ph_mangling mangling);

static inline void ph_filter_init(struct ph_pointer_filter *filter, uintptr_t base, size_t extent) {
    ph_filter_init_with(filter, base, extent, ph_mangling());
}

/* Returns the offset from `base` that 8 bytes point to, or `extent` or more if out of range. */
PH_INLINE size_t ph_filter_offset(const struct ph_pointer_filter *filter, const char *bytes) {
    uintptr_t value;
    memcpy(&value, bytes, sizeof value);
    return (value & filter->address_mask) - filter->base;
}

/* Returns the offset of a mangled pointer, which may be tagged too if setjmp saved it. */
PH_INLINE size_t ph_filter_mangled_offset(const struct ph_pointer_filter *filter,
                                          const char *bytes) {
    uintptr_t word;
    memcpy(&word, bytes, sizeof word);
    return (ph_demangle(filter->mangling, word) & filter->address_mask) - filter->base;
}

enum {
    PH_FIFTH_BYTE = 4, /* as an index */
    /* The bits that the two aligned words set in a result of ph_filter_sixteen. */
    PH_ALIGNED_FIFTHS = 0x0101 << PH_FIFTH_BYTE,
};

/* Returns a bit for each of 16 bytes that may be a pointer's fifth. Reads only those 16. */
PH_INLINE unsigned ph_filter_sixteen(const struct ph_pointer_filter *filter, const char *start) {
    ph_sixteen_bytes bytes;
    memcpy(&bytes, start, sizeof bytes);
    const ph_sixteen_bytes fifths =
        (ph_sixteen_bytes)((bytes & filter->fifth_mask) == filter->fifth);
    const ph_sixteen_bytes sixths =
        (ph_sixteen_bytes)((bytes & filter->sixth_mask) == filter->sixth);
    return ph_bits_of_bytes(fifths) & (ph_bits_of_bytes(sixths) >> 1 | 0x8000);
}

/* Returns nonzero if either word of 16 bytes may be a mangled pointer. */
PH_INLINE unsigned ph_filter_sixteen_mangled(const struct ph_pointer_filter *filter,
                                             const char *start) {
    typedef uint32_t four_halves __attribute__((vector_size(16)));
    typedef uint64_t two_words __attribute__((vector_size(16)));
    const two_words mangled = {filter->mangled, filter->mangled};
    two_words words;
    memcpy(&words, start, sizeof words);
    return ph_bits_of_bytes(
        (ph_sixteen_bytes)((four_halves)(words & filter->mangled_mask) == (four_halves)mangled));
}

/* ph_filter_run is quickest on a multiple of PH_FILTER_STRIDE bytes. */
enum { PH_FILTER_STRIDE = 64, PH_FILTER_BATCH = 256 };

/* Receives up to PH_FILTER_BATCH offsets, all in range. */
typedef void ph_offsets_visitor(void *context, const size_t *offsets, size_t count);

/* Finds every pointer that lies wholly in the bytes, those in a jmp_buf included. */
void ph_filter_run(const struct ph_pointer_filter *filter, const char *bytes, size_t size,
                   ph_offsets_visitor *visit, void *context);
