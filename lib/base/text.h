/* Reading values as people type them. Nothing here depends on the locale or needs libc started. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Part of a string; not terminated. */
struct ph_text {
    const char *start;
    size_t length;
};

/* Drops surrounding white space and one pair of quotes, which environment files often leave in. */
struct ph_text ph_text_trim(struct ph_text text);

/* Whether the text is one of the words, in any case. `words` is like "on|true|yes". */
bool ph_text_is(struct ph_text text, const char *words);

/*
 * Reads "4096", "512M", "512 mb" or "1.5GiB". Every unit is a power of 1024, and a part of a byte
 * is dropped. Anything else, or a size above PTRDIFF_MAX, gives false and leaves `size` alone.
 */
bool ph_text_to_size(struct ph_text text, size_t *size);

/* Reads "500us", "1.5 ms" or "2 min", as nanoseconds. A time without a unit gives false. */
bool ph_text_to_time(struct ph_text text, uint64_t *nanoseconds);
