#include "lib/persist/pager/checksum.h"

#include "lib/os/core/compiler.h"

#include <string.h>

#define XXH_INLINE_ALL /* so that the library links only libc */
#include <xxhash.h>

enum { COVERED_BYTES = PH_PAGE - sizeof(uint64_t), CACHE_LINE = 64 };

/* One copy of the code serves all callers. */
PH_NOINLINE __attribute__((nonnull)) uint64_t ph_bytes_checksum(const void *bytes, size_t size,
                                                                uint64_t seed) {
    return XXH64(bytes, size, seed);
}

uint64_t ph_page_checksum(const void *bytes, ph_page_id page) {
    const uint64_t checksum = ph_bytes_checksum(bytes, PH_PAGE, page);
    return checksum == PH_ABSENT ? 1 : checksum;
}

uint64_t ph_page_copy_and_checksum(void *copy, const void *bytes, ph_page_id page) {
    memcpy(copy, bytes, PH_PAGE);
    /* Copying waits for memory and hashing does not, so the next page is fetched meanwhile. */
    for (size_t offset = 0; offset < PH_PAGE; offset += CACHE_LINE)
        __builtin_prefetch((const char *)bytes + PH_PAGE + offset);
    return ph_page_checksum(copy, page);
}

void ph_embed_checksum(void *bytes, uint64_t seed) {
    const uint64_t checksum = ph_bytes_checksum(bytes, COVERED_BYTES, seed);
    memcpy((char *)bytes + COVERED_BYTES, &checksum, sizeof checksum);
}

bool ph_embedded_checksum_matches(const void *bytes, uint64_t seed) {
    const uint64_t checksum = ph_bytes_checksum(bytes, COVERED_BYTES, seed);
    return memcmp((const char *)bytes + COVERED_BYTES, &checksum, sizeof checksum) == 0;
}
