#include "lib/persist/pager/difference.h"

#include <string.h>

enum { WORD = sizeof(uint64_t), LINE = 8 * WORD };

static uint64_t changed_bits(const char *old, const char *new, size_t offset, size_t size) {
    uint64_t bits = 0;
    for (size_t at = offset; at < offset + size; at += WORD) {
        uint64_t before, after;
        memcpy(&before, old + at, WORD);
        memcpy(&after, new + at, WORD);
        bits |= before ^ after;
    }
    return bits;
}

size_t ph_difference_encode(const void *old, const void *new, char out[PH_MAX_DIFFERENCE]) {
    size_t size = 0;
    for (size_t at = 0; at < PH_PAGE;) {
        if (at % LINE == 0 && !changed_bits(old, new, at, LINE)) {
            at += LINE;
            continue;
        }
        size_t end = at;
        while (end < PH_PAGE && changed_bits(old, new, end, WORD))
            end += WORD;
        const struct ph_difference_run run = {(uint16_t)at, (uint16_t)(end - at)};
        if (run.size) {
            if (size + sizeof run + run.size > PH_MAX_DIFFERENCE)
                return PH_MAX_DIFFERENCE + 1;
            memcpy(out + size, &run, sizeof run);
            memcpy(out + size + sizeof run, (const char *)new + at, run.size);
            size += sizeof run + run.size;
        }
        at = end + WORD;
    }
    return size;
}

bool ph_difference_is_valid(const char *difference, size_t size) {
    size_t at = 0;
    for (struct ph_difference_run run; at + sizeof run <= size; at += sizeof run + run.size) {
        memcpy(&run, difference + at, sizeof run);
        if (run.offset + run.size > PH_PAGE)
            return false;
    }
    return at == size;
}

void ph_difference_apply(const char *difference, size_t size, void *page) {
    struct ph_difference_run run;
    for (size_t at = 0; at < size; at += sizeof run + run.size) {
        memcpy(&run, difference + at, sizeof run);
        memcpy((char *)page + run.offset, difference + at + sizeof run, run.size);
    }
}
