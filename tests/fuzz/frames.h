/*
 * Spoils a recording of a channel as a fuzzer's input says. Most changes get valid checksums, so
 * that they reach the code behind those.
 */
#pragma once

#include "lib/base/channel.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/require.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Syncs would take all the time. */
int __wrap_ph_file_sync(const void *file);
int __wrap_ph_file_sync(const void *file) {
    return !file;
}

int __wrap_ph_file_sync_directory(const void *file, bool *reached);
int __wrap_ph_file_sync_directory(const void *file, bool *reached) {
    *reached = true;
    return !file;
}

enum { MAX_FRAMES = 128, MAX_FRAME_SIZE = 4200 };

struct recording {
    const char *greeting;
    size_t count;
    struct recorded_frame {
        uint32_t type, size;
        uint8_t contents[MAX_FRAME_SIZE];
    } frames[MAX_FRAMES];
};

/* Appends the frames of a file that starts with a greeting. */
static inline void record(struct recording *recording, int file, const char *greeting) {
    static struct ph_channel channel;
    channel = (struct ph_channel){.input = file};
    recording->greeting = greeting;
    REQUIRE(lseek(file, 0, SEEK_SET) == 0 && ph_channel_expect(&channel, greeting));
    for (struct ph_channel_frame frame; ph_channel_read(&channel, &frame);) {
        REQUIRE(recording->count < MAX_FRAMES && frame.size <= MAX_FRAME_SIZE);
        struct recorded_frame *stored = &recording->frames[recording->count++];
        *stored = (struct recorded_frame){frame.type, frame.size, {0}};
        memcpy(stored->contents, frame.contents, frame.size);
    }
}

static inline void spoil_frame(struct recording *recording, struct choices *choices) {
    struct recorded_frame *frame = &recording->frames[choose(choices, recording->count)];
    switch (choose(choices, 8)) {
    case 0:
        frame->type = (uint32_t)choose(choices, 6); /* 0 leaves it out */
        break;
    case 1:
        frame->size = (uint32_t)choose(choices, MAX_FRAME_SIZE);
        break;
    case 2:
        memmove(frame, &recording->frames[choose(choices, recording->count)], sizeof *frame);
        break;
    default:
        /* The fields are near the start. */
        frame->contents[choose(choices, frame->size < 256 ? frame->size + 1 : 256)] =
            (uint8_t)choose(choices, 256);
    }
}

/* Returns a file in memory, ready to be read. `tame` may limit what would only take long. */
static inline int spoil(const struct recording *original, struct choices *choices,
                        void (*tame)(struct recorded_frame *frame)) {
    static struct recording recording;
    static struct ph_channel channel;
    memcpy(&recording, original,
           (size_t)((char *)&original->frames[original->count] - (char *)original));
    const size_t ending = choose(choices, 16), place = choose(choices, 1 << 16);
    while (choices->next < choices->end)
        spoil_frame(&recording, choices);
    channel = (struct ph_channel){.output = memfd_create("spoilt", 0)};
    REQUIRE(ph_channel_greet(&channel, recording.greeting));
    for (struct recorded_frame *frame = recording.frames;
         frame < recording.frames + recording.count; frame++) {
        tame(frame);
        REQUIRE(!frame->type ||
                ph_channel_write(&channel, frame->type, frame->contents, frame->size, NULL, 0));
    }
    REQUIRE(ph_channel_flush(&channel));
    const off_t at = (off_t)(place % channel.out.total);
    REQUIRE(ending != 1 || ftruncate(channel.output, at) == 0);
    REQUIRE(ending != 2 || pwrite(channel.output, "\xff", 1, at) == 1);
    REQUIRE(lseek(channel.output, 0, SEEK_SET) == 0);
    return channel.output;
}

/* Keeps a valid length of a heap, at some offset in a frame, below a few groups. */
static inline void tame_slices(struct recorded_frame *frame, size_t offset) {
    uint64_t slices;
    memcpy(&slices, frame->contents + offset, sizeof slices);
    slices = slices <= 1 << 28 ? slices % 512 : slices;
    memcpy(frame->contents + offset, &slices, sizeof slices);
}
