/*
 * A channel carries frames over pipes, sockets or files, for the command; libphalloc has no part in
 * it. docs/replication.md specifies the frames. Each one's checksum depends on all before it, so a
 * frame that is changed, lost, repeated or out of order is noticed before anyone sees its contents.
 *
 * A function that returns false has set `error`.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PH_MAX_FRAME = 64 * 1024,
    /* A greeting names a protocol. Its last byte is the version. */
    PH_GREETING_SIZE = 16,
};

/* Set the first three fields, and zero the rest. */
struct ph_channel {
    int input, output;
    uint64_t timeout; /* for any one wait, in nanoseconds; 0 for none */

    /* ENODATA: cut. EBADMSG: damaged. EPROTO: senseless. ENOMSG, ENOTSUP: the wrong greeting. */
    int error;
    struct ph_channel_end {
        uint64_t chain;  /* the checksum of the last frame */
        uint64_t total;  /* of the bytes that have passed */
        size_t from, to; /* the part of `bytes` that is yet to be taken or written */
        char bytes[2 * PH_MAX_FRAME];
    } in, out;
};

/* A frame's contents may be unaligned, and last until the next read. */
struct ph_channel_frame {
    uint32_t type, size;
    const char *contents;
};

/* These two only buffer, while there is room. A frame's contents are `head` and then `tail`. */
bool ph_channel_greet(struct ph_channel *channel, const char greeting[PH_GREETING_SIZE]);
bool ph_channel_write(struct ph_channel *channel, uint32_t type, const void *head, size_t head_size,
                      const void *tail, size_t tail_size);
bool ph_channel_flush(struct ph_channel *channel);

bool ph_channel_expect(struct ph_channel *channel, const char greeting[PH_GREETING_SIZE]);
bool ph_channel_read(struct ph_channel *channel, struct ph_channel_frame *frame);

/* Reads a frame that must have this type and size. */
bool ph_channel_read_exactly(struct ph_channel *channel, uint32_t type, void *contents,
                             size_t size);

/* Waits for more input, and returns whether it has ended instead. */
bool ph_channel_has_ended(struct ph_channel *channel);

/* Returns a condition on what was read, and sets EPROTO unless it holds. */
bool ph_channel_require(struct ph_channel *channel, bool condition);

/* Describes the error, as in "the stream ...". The text lasts until the next call. */
const char *ph_channel_problem(const struct ph_channel *channel);
