/*
 * Gives the receiver a spoilt stream, and the sender spoilt sums. Whatever the stream has become,
 * the replica must be at one of the primary's commits afterwards.
 */
#include "lib/persist/replicate/sums.h"
#include "tests/fuzz/frames.h"
#include "tests/persist/support/files.h"
#include "tests/replicate/pages.h"

static char path[PATH_MAX];
static struct history history;
static struct recording stream, sums;

static void remove_file(void) {
    unlink(path);
}

/* Joins a whole heap, two increments and another whole heap into one stream. */
static void make_sample(void) {
    const char *directory = getenv("TMPDIR");
    (void)snprintf(path, sizeof path, "%s/phalloc-fuzz-%d", directory ? directory : "/tmp",
                   getpid());
    REQUIRE(atexit(remove_file) == 0);
    history = make_history(path, 1, 2);
    const int parts[] = {history.whole[1], history.increment[2], history.increment[3],
                         history.whole[4]};
    for (size_t index = 0; index < COUNT(parts); index++) {
        const size_t first = stream.count;
        record(&stream, parts[index], PH_STREAM_GREETING);
        stream.frames[first].contents[0] = index + 1 == COUNT(parts) ? PH_INCREMENT_IS_LAST : 0;
    }
    record(&sums, history.sums[4], PH_SUMS_GREETING);
}

static void tame(struct recorded_frame *frame) {
    if (frame->type == PH_FRAME_INCREMENT)
        tame_slices(frame, offsetof(struct ph_increment, slices));
    else if (frame->type == PH_FRAME_SUMMARY)
        tame_slices(frame, offsetof(struct ph_summary, slices));
}

static void read_sums(struct choices choices) {
    static struct ph_channel channel;
    static struct ph_sums found;
    struct ph_error error;
    channel = (struct ph_channel){.input = spoil(&sums, &choices, tame)};
    ph_sums_read(&found, &channel, &error);
    ph_sums_free(&found);
    close(channel.input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!stream.count)
        make_sample();
    struct choices choices = {.next = data, .end = data + size};
    read_sums(choices);
    const int input = spoil(&stream, &choices, tame);
    const int code = receive_from(input, path, size % 2);
    const uint64_t contents = contents_of(path);
    size_t commit = 0;
    while (commit <= COMMITS && history.contents[commit] != contents)
        commit++;
    REQUIRE(commit <= COMMITS && (size || (!code && commit == COMMITS)));
    close(input);
    remove_file();
    return 0;
}
