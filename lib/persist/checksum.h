/* Checksums of pages: XXH64, seeded so that a good page in the wrong place fails. */
#pragma once

#include "lib/persist/format.h"

/* Never PH_ABSENT. */
uint64_t ph_page_sum(const void *bytes, ph_page page);
/* The sum is the copy's, even if the original is changing. */
uint64_t ph_page_copy_and_sum(void *copy, const void *bytes, ph_page page);

/* For a page that ends with the checksum of the rest of it. */
void ph_seal(void *bytes, uint64_t seed);
bool ph_is_sealed(const void *bytes, uint64_t seed);
