/* Checksums of pages: XXH64, seeded so that a good page in the wrong place fails. */
#pragma once

#include "lib/persist/pager/format.h"

/* Returns a page's checksum, which is never PH_ABSENT. */
uint64_t ph_page_checksum(const void *bytes, ph_page_id page);

/* Copies a page, and returns the copy's checksum: the original may be changing. */
uint64_t ph_page_copy_and_checksum(void *copy, const void *bytes, ph_page_id page);

uint64_t ph_bytes_checksum(const void *bytes, size_t size, uint64_t seed);

/* These two are for a page that ends with the checksum of its other bytes. */
void ph_embed_checksum(void *bytes, uint64_t seed);
bool ph_embedded_checksum_matches(const void *bytes, uint64_t seed);
