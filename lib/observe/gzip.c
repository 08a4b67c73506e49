/* Writes the gzip format (RFC 1952), with uncompressed "stored" deflate blocks (RFC 1951). */
#include "lib/observe/gzip.h"

#include <stdbool.h>

#define CRC_POLYNOMIAL UINT32_C(0xedb88320)

/* Writes a number in little-endian order. */
static void put_number(struct ph_gzip *gzip, uint64_t number, size_t bytes) {
    for (; bytes > 0; bytes--, number >>= 8)
        ph_print(&gzip->output, "%c", (uint8_t)number);
}

void ph_gzip_begin(struct ph_gzip *gzip, int descriptor) {
    enum { MAGIC = 0x8b1f, DEFLATE = 8, UNIX = 3 };
    *gzip = (struct ph_gzip){.output.descriptor = descriptor, .checksum = UINT32_MAX};
    for (uint32_t byte = 0; byte <= UINT8_MAX; byte++) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 8; bit++)
            remainder = remainder >> 1 ^ (remainder & 1 ? CRC_POLYNOMIAL : 0);
        gzip->remainders[byte] = remainder;
    }
    put_number(gzip, MAGIC, 2);
    put_number(gzip, DEFLATE, 1);
    put_number(gzip, 0, 6); /* flags, time and more flags */
    put_number(gzip, UNIX, 1);
}

static void put_block(struct ph_gzip *gzip, bool is_last) {
    put_number(gzip, is_last, 1);
    put_number(gzip, gzip->length, 2);
    put_number(gzip, ~gzip->length, 2);
    for (size_t index = 0; index < gzip->length; index++)
        put_number(gzip, gzip->block[index], 1);
    gzip->length = 0;
}

void ph_gzip_write(struct ph_gzip *gzip, const void *bytes, size_t size) {
    gzip->size += (uint32_t)size;
    for (const uint8_t *byte = bytes; size > 0; byte++, size--) {
        if (gzip->length == sizeof gzip->block)
            put_block(gzip, false);
        gzip->block[gzip->length++] = *byte;
        gzip->checksum = gzip->checksum >> 8 ^ gzip->remainders[(uint8_t)(gzip->checksum ^ *byte)];
    }
}

int ph_gzip_end(struct ph_gzip *gzip) {
    put_block(gzip, true);
    put_number(gzip, ~gzip->checksum, 4);
    put_number(gzip, gzip->size, 4);
    return ph_flush(&gzip->output);
}
