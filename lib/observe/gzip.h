/* A gzip stream without malloc, since readers of profiles expect one. It compresses nothing. */
#pragma once

#include "lib/os/core/output.h"

#include <stdint.h>

struct ph_gzip {
    struct ph_output output;
    uint32_t checksum, size;
    uint32_t remainders[UINT8_MAX + 1];
    size_t length;
    uint8_t block[4096];
};

void ph_gzip_begin(struct ph_gzip *gzip, int descriptor);
void ph_gzip_write(struct ph_gzip *gzip, const void *bytes, size_t size);

/* Ends the stream. Returns 0 or an errno value. */
int ph_gzip_end(struct ph_gzip *gzip);
