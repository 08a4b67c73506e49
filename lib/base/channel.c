#include "lib/base/channel.h"

#include "lib/os/core/clock.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* The head has a checksum of its own, so that a damaged size does not pass for a cut. */
struct frame_head {
    uint32_t type, size;
    uint64_t contents_checksum, checksum;
};

static uint64_t hash(const void *bytes, size_t size, uint64_t seed) {
    if (!bytes)
        __builtin_unreachable(); /* or the static analyser follows xxHash's own test for NULL */
    return XXH64(bytes, size, seed);
}

static uint64_t head_checksum(const struct frame_head *head, uint64_t chain) {
    return hash(head, offsetof(struct frame_head, checksum), chain);
}

static bool fail(struct ph_channel *channel, int code) {
    channel->error = code;
    return false;
}

bool ph_channel_require(struct ph_channel *channel, bool condition) {
    return condition || fail(channel, EPROTO);
}

static bool await(struct ph_channel *channel, int descriptor, short event) {
    const struct timespec timeout = ph_timespec(channel->timeout);
    int ready;
    do
        ready = ppoll(&(struct pollfd){descriptor, event, 0}, 1, channel->timeout ? &timeout : NULL,
                      NULL);
    while (ready < 0 && errno == EINTR);
    return ready > 0 || fail(channel, ready ? errno : ETIMEDOUT);
}

static bool may_retry(struct ph_channel *channel) {
    return errno == EINTR || errno == EAGAIN || fail(channel, errno);
}

/* Writing. */

bool ph_channel_flush(struct ph_channel *channel) {
    struct ph_channel_end *out = &channel->out;
    /* A pipe that is ready may have room for no more than this, and a longer write would block. */
    const size_t limit = channel->timeout ? PIPE_BUF : SIZE_MAX;
    while (out->from < out->to) {
        if (!await(channel, channel->output, POLLOUT))
            return false;
        const ssize_t size =
            write(channel->output, out->bytes + out->from, ph_min(out->to - out->from, limit));
        if (size < 0 && !may_retry(channel))
            return false;
        out->from += size < 0 ? 0 : (size_t)size;
    }
    out->from = out->to = 0;
    return true;
}

/* Returns room for more output, or NULL. */
static char *extend(struct ph_channel *channel, size_t size) {
    struct ph_channel_end *out = &channel->out;
    if (out->to + size > sizeof out->bytes && !ph_channel_flush(channel))
        return NULL;
    out->to += size;
    out->total += size;
    return out->bytes + out->to - size;
}

bool ph_channel_greet(struct ph_channel *channel, const char greeting[PH_GREETING_SIZE]) {
    char *room = extend(channel, PH_GREETING_SIZE);
    channel->out.chain = 0;
    return room && memcpy(room, greeting, PH_GREETING_SIZE);
}

bool ph_channel_write(struct ph_channel *channel, uint32_t type, const void *head, size_t head_size,
                      const void *tail, size_t tail_size) {
    if (head_size + tail_size > PH_MAX_FRAME)
        return fail(channel, EMSGSIZE);
    struct frame_head frame = {.type = type, .size = (uint32_t)(head_size + tail_size)};
    char *room = extend(channel, sizeof frame + frame.size);
    if (!room)
        return false;
    memcpy(room + sizeof frame, head, head_size);
    if (tail_size)
        memcpy(room + sizeof frame + head_size, tail, tail_size);
    frame.contents_checksum = hash(room + sizeof frame, frame.size, 0);
    channel->out.chain = frame.checksum = head_checksum(&frame, channel->out.chain);
    memcpy(room, &frame, sizeof frame);
    return true;
}

/* Reading. */

/* Reads until `size` bytes are in the buffer. */
static bool fill(struct ph_channel *channel, size_t size) {
    struct ph_channel_end *in = &channel->in;
    while (in->to - in->from < size) {
        memmove(in->bytes, in->bytes + in->from, in->to - in->from);
        in->to -= in->from;
        in->from = 0;
        if (!await(channel, channel->input, POLLIN))
            return false;
        const ssize_t count = read(channel->input, in->bytes + in->to, sizeof in->bytes - in->to);
        if (!count)
            return fail(channel, ENODATA);
        if (count < 0 && !may_retry(channel))
            return false;
        in->to += count < 0 ? 0 : (size_t)count;
    }
    return true;
}

/* Returns the next bytes of input, or NULL. */
static const char *take(struct ph_channel *channel, size_t size) {
    struct ph_channel_end *in = &channel->in;
    if (!fill(channel, size))
        return NULL;
    in->from += size;
    in->total += size;
    return in->bytes + in->from - size;
}

bool ph_channel_has_ended(struct ph_channel *channel) {
    return !fill(channel, 1) && channel->error == ENODATA;
}

/* Takes one byte at a time, so that short foreign input does not pass for a cut. */
bool ph_channel_expect(struct ph_channel *channel, const char greeting[PH_GREETING_SIZE]) {
    channel->in.chain = 0;
    for (size_t index = 0; index < PH_GREETING_SIZE; index++) {
        const char *byte = take(channel, 1);
        if (!byte)
            return false;
        if (*byte != greeting[index])
            return fail(channel, index == PH_GREETING_SIZE - 1 ? ENOTSUP : ENOMSG);
    }
    return true;
}

bool ph_channel_read(struct ph_channel *channel, struct ph_channel_frame *frame) {
    struct frame_head head;
    const char *bytes = take(channel, sizeof head);
    if (!bytes)
        return false;
    memcpy(&head, bytes, sizeof head);
    if (head.checksum != head_checksum(&head, channel->in.chain))
        return fail(channel, EBADMSG);
    if (!ph_channel_require(channel, head.size <= PH_MAX_FRAME) ||
        !(bytes = take(channel, head.size)))
        return false;
    channel->in.chain = head.checksum;
    *frame = (struct ph_channel_frame){head.type, head.size, bytes};
    return head.contents_checksum == hash(bytes, head.size, 0) || fail(channel, EBADMSG);
}

bool ph_channel_read_exactly(struct ph_channel *channel, uint32_t type, void *contents,
                             size_t size) {
    struct ph_channel_frame frame;
    return ph_channel_read(channel, &frame) &&
           ph_channel_require(channel, frame.type == type && frame.size == size) &&
           memcpy(contents, frame.contents, size);
}

const char *ph_channel_problem(const struct ph_channel *channel) {
    static char text[128];
    const uint64_t taken = channel->in.total, all = taken + channel->in.to - channel->in.from;
    switch (channel->error) {
    case ENODATA:
        (void)snprintf(text, sizeof text, "has been cut, after %lu bytes", all);
        return all ? text : "is empty";
    case EBADMSG:
        (void)snprintf(text, sizeof text, "is damaged: a checksum fails before byte %lu", taken);
        return text;
    case EPROTO:
        (void)snprintf(text, sizeof text, "makes no sense before byte %lu", taken);
        return text;
    case ENOMSG:
        return "does not come from the right phalloc command";
    case ENOTSUP:
        return "comes from a version of phalloc that this one cannot understand";
    case ETIMEDOUT:
        return "has stalled for longer than the timeout";
    default:
        (void)snprintf(text, sizeof text, "has failed: %s", strerror(channel->error));
        return text;
    }
}
