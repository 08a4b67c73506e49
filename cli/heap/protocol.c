#include "cli/heap/protocol.h"

static size_t request_size(size_t members) {
    return offsetof(struct request, members) + members * sizeof(struct identified_range);
}

bool write_references(struct ph_channel *channel, const struct ph_references *references,
                      size_t count) {
    for (size_t done = 0; done < count; done += REFERENCES_PER_FRAME)
        if (!ph_channel_write(channel, FRAME_REFERENCES, references + done,
                              ph_min(count - done, REFERENCES_PER_FRAME) * sizeof *references, NULL,
                              0))
            return false;
    return true;
}

bool write_request(struct ph_channel *channel, const struct request *request) {
    return ph_channel_write(channel, FRAME_REQUEST, request, request_size(request->count), NULL,
                            0) &&
           ph_channel_flush(channel);
}

bool write_reply(struct ph_channel *channel, const struct reply *reply) {
    return ph_channel_write(channel, FRAME_REPLY, reply, sizeof *reply, NULL, 0) &&
           ph_channel_flush(channel);
}

bool parse_request(struct ph_channel *channel, struct ph_channel_frame frame,
                   struct request *request) {
    if (!ph_channel_require(channel, frame.type == FRAME_REQUEST && frame.size >= request_size(0) &&
                                         frame.size <= sizeof *request))
        return false;
    memcpy(request, frame.contents, frame.size);
    bool is_valid =
        request->count <= PH_MAX_MEMBERS && frame.size == request_size(request->count) &&
        request->action >= OPEN && request->action <= FINISH &&
        request->rules <= (PH_RULE_PAST_END | PH_RULE_ALIGNED) && request->memory <= PTRDIFF_MAX;
    for (size_t index = 0; is_valid && index < request->count; index++)
        is_valid = ph_is_valid_range(request->members[index].range);
    return ph_channel_require(channel, is_valid);
}

bool parse_reply(struct ph_channel *channel, struct ph_channel_frame frame, struct reply *reply) {
    return ph_channel_require(channel, frame.type == FRAME_REPLY && frame.size == sizeof *reply) &&
           memcpy(reply, frame.contents, sizeof *reply) &&
           ph_channel_require(channel, ph_is_valid_range(reply->heap.range) &&
                                           !reply->snapshot[sizeof reply->snapshot - 1]);
}

bool parse_references(struct ph_channel *channel, struct ph_channel_frame frame,
                      struct ph_references *references, size_t *count, size_t limit) {
    const size_t added = frame.size / sizeof *references;
    if (!ph_channel_require(channel, added && frame.size % sizeof *references == 0 &&
                                         added <= limit - *count))
        return false;
    memcpy(references + *count, frame.contents, frame.size);
    for (const size_t end = *count + added; *count < end; ++*count)
        if (!ph_channel_require(channel, references[*count].address % PH_REFERENCES_SPAN == 0))
            return false;
    return true;
}
