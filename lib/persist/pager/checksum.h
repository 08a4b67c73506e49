/* Checksums of pages: XXH64, seeded so that a good page in the wrong place fails. */
#pragma once

#include "lib/persist/pager/format.h"

/* Never PH_ABSENT. */
uint64_t ph_page_checksum(const void *bytes, ph_page_id page);
/* The sum is the copy's, even if the original is changing. */
uint64_t ph_page_copy_and_checksum(void *copy, const void *bytes, ph_page_id page);

/* For a page that ends with the checksum of the rest of it. */
void ph_embed_checksum(void *bytes, uint64_t seed);
bool ph_embedded_checksum_matches(const void *bytes, uint64_t seed);
