#include "lib/persist/pager/checksum.h"

#include <string.h>

static const uint64_t primes[] = {0x9e3779b185ebca87, 0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9,
                                  0x85ebca77c2b2ae63};

enum { WORDS = PH_PAGE / sizeof(uint64_t), LANES = 4 };

static uint64_t word_at(const void *bytes, size_t index) {
    uint64_t word;
    memcpy(&word, (const char *)bytes + index * sizeof word, sizeof word);
    return word;
}

static uint64_t rotate(uint64_t value, unsigned bits) {
    return value << bits | value >> (64 - bits);
}

static uint64_t absorb(uint64_t lane, uint64_t word) {
    return rotate(lane + word * primes[1], 31) * primes[0];
}

/* Of at least LANES whole words. Meanwhile the processor fetches as much at `next`. */
static uint64_t hash(const void *bytes, size_t words, uint64_t seed, const void *next) {
    uint64_t lanes[LANES] = {seed + primes[0] + primes[1], seed + primes[1], seed,
                             seed - primes[0]};
    size_t index = 0;
    for (; index + LANES <= words; index += LANES) {
        __builtin_prefetch((const uint64_t *)next + index);
#pragma GCC unroll 4
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane] = absorb(lanes[lane], word_at(bytes, index + lane));
    }
    uint64_t checksum =
        rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
#pragma GCC unroll 4
    for (size_t lane = 0; lane < LANES; lane++)
        checksum = (checksum ^ absorb(0, lanes[lane])) * primes[0] + primes[3];
    checksum += words * sizeof(uint64_t);
    for (; index < words; index++)
        checksum = rotate(checksum ^ absorb(0, word_at(bytes, index)), 27) * primes[0] + primes[3];
    checksum = (checksum ^ checksum >> 33) * primes[1];
    checksum = (checksum ^ checksum >> 29) * primes[2];
    return checksum ^ checksum >> 32;
}

static uint64_t page_sum(const void *bytes, ph_page_id page, const void *next) {
    const uint64_t checksum = hash(bytes, WORDS, page, next);
    return checksum == PH_ABSENT ? 1 : checksum;
}

uint64_t ph_page_checksum(const void *bytes, ph_page_id page) {
    return page_sum(bytes, page, bytes);
}

/* Copying waits for memory and hashing does not, so the next page is fetched meanwhile. */
uint64_t ph_page_copy_and_checksum(void *copy, const void *bytes, ph_page_id page) {
    return page_sum(memcpy(copy, bytes, PH_PAGE), page, (const char *)bytes + PH_PAGE);
}

void ph_embed_checksum(void *bytes, uint64_t seed) {
    const uint64_t checksum = hash(bytes, WORDS - 1, seed, bytes);
    memcpy((char *)bytes + PH_PAGE - sizeof checksum, &checksum, sizeof checksum);
}

bool ph_embedded_checksum_matches(const void *bytes, uint64_t seed) {
    return word_at(bytes, WORDS - 1) == hash(bytes, WORDS - 1, seed, bytes);
}
