/* Reads bytes that may be malformed. Past the end, every read gives zero and `failed` stays set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct ph_cursor {
    const uint8_t *next;
    size_t left;
    bool failed;
};

/* Steps over `size` bytes, and returns a cursor on those alone. */
static inline struct ph_cursor ph_take(struct ph_cursor *cursor, uint64_t size) {
    if (cursor->failed || size > cursor->left)
        return *cursor = (struct ph_cursor){.failed = true};
    const struct ph_cursor taken = {cursor->next, size, false};
    cursor->next += size;
    cursor->left -= size;
    return taken;
}

static inline struct ph_cursor ph_cursor_at(struct ph_cursor whole, uint64_t offset,
                                            uint64_t size) {
    ph_take(&whole, offset);
    return ph_take(&whole, size);
}

static inline bool ph_take_into(struct ph_cursor *cursor, void *value, size_t size) {
    const struct ph_cursor bytes = ph_take(cursor, size);
    if (bytes.next)
        memcpy(value, bytes.next, size);
    else
        memset(value, 0, size);
    return !bytes.failed;
}

/* Reads a little-endian number of 1 to 8 bytes. */
static inline uint64_t ph_take_unsigned(struct ph_cursor *cursor, size_t size) {
    uint64_t value = 0;
    ph_take_into(cursor, &value, size);
    return value;
}

static inline uint64_t ph_extend_sign(uint64_t value, size_t bits) {
    return bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

/* Reads a LEB128 number, which protocol buffers call a varint. It is too long to inline. */
__attribute__((noinline, unused)) static uint64_t ph_take_leb128(struct ph_cursor *cursor,
                                                                 bool is_signed) {
    uint64_t value = 0;
    for (size_t bits = 0; bits < 64; bits += 7) {
        const uint64_t byte = ph_take_unsigned(cursor, 1);
        value |= (byte & 0x7f) << bits;
        if (byte < 0x80)
            return is_signed ? ph_extend_sign(value, bits + 7) : value;
    }
    *cursor = (struct ph_cursor){.failed = true};
    return 0;
}

/* Steps over a string and returns it, or NULL if it has no terminator. */
static inline const char *ph_take_string(struct ph_cursor *cursor) {
    const size_t length = cursor->failed ? 0 : strnlen((const char *)cursor->next, cursor->left);
    return (const char *)ph_take(cursor, length + 1).next;
}
