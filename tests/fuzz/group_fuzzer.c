/*
 * Gives a member spoilt requests, and a coordinator spoilt replies. Neither may crash or hang, and
 * whatever the member is told, it must not free what its own root leads to.
 */
#include "cli/heap/group.h"
#include "lib/heap/heap.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/open.h"
#include "tests/fuzz/frames.h"
#include "tests/persist/support/files.h"

enum { LINKS = 100, BLOCK = 64 };

static char path[PATH_MAX], original[PATH_MAX];
static struct ph_channel channel;
static struct recording requests, replies;
static struct identified_range own, peer;
static struct ph_error error;

static void remove_files(void) {
    unlink(path);
    unlink(original);
}

static struct ph_persistent *open_heap(const char *name) {
    struct ph_persistent *heap = ph_persistent_open(
        name, &(struct ph_open_settings){.untracked = true, .budget = 64 * PH_MIB}, false, &error);
    REQUIRE(heap);
    return heap;
}

/* Half of the blocks are in a list, and each of those points into the peer too. */
static void make_heap(void) {
    struct ph_persistent *heap = open_heap(original);
    const uintptr_t address = heap->pager.header.address;
    own = (struct identified_range){heap->pager.header.identity, {address, PH_GROUP_SLICES}};
    peer = (struct identified_range){2, {address + 1024 * PH_MIB, PH_GROUP_SLICES}};
    uintptr_t list = 0;
    for (size_t index = 0; index < 2 * LINKS; index++) {
        uintptr_t *link = ph_heap_allocate_in(heap->space, BLOCK, 1, true);
        link[0] = list;
        link[1] = peer.range.address + index * BLOCK;
        list = index < LINKS ? (uintptr_t)link : list;
    }
    REQUIRE(ph_persistent_unlock_pager(
                heap, ph_persistent_lock_pager(heap) && ph_root_set(heap, "list", (void *)list),
                &error) &&
            ph_persistent_close(heap, true, &error));
}

static void copy_heap(void) {
    static char bytes[PH_UNIT];
    const int from = open(original, O_RDONLY), to = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    REQUIRE(ftruncate(to, file_status(original).st_size) == 0);
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0; at += PH_PAGE)
        REQUIRE(pread(from, bytes, PH_PAGE, at) == PH_PAGE &&
                pwrite(to, bytes, PH_PAGE, at) == PH_PAGE);
    close(from);
    close(to);
}

/* Returns how many blocks are live. */
static size_t check_heap(void) {
    REQUIRE(ph_tool_open(path, false) && ph_tool_walk_start(NULL, 0, 0, NULL));
    while (ph_tool_findings().progress->stage != PH_DISK_STAGE_DONE)
        REQUIRE(ph_tool_walk_step(NULL));
    REQUIRE(ph_tool_findings().progress->reached.blocks == LINKS);
    ph_tool_close();
    return ph_tool_findings().progress->used.blocks;
}

/* Returns a file with the replies. */
static int run_member(int input) {
    copy_heap();
    channel = (struct ph_channel){.input = input, .output = memfd_create("replies", 0)};
    serve(path, &channel);
    close(input);
    return channel.output;
}

static void tame(struct recorded_frame *frame) {
    for (size_t index = 0; frame->type == FRAME_REQUEST && index < 2; index++)
        tame_slices(frame, offsetof(struct request, members) + index * sizeof own +
                               offsetof(struct identified_range, range.slices));
}

/* Records a whole collection, from both sides. */
static void make_sample(void) {
    const char *directory = getenv("TMPDIR");
    (void)snprintf(path, sizeof path, "%s/phalloc-fuzz-%d", directory ? directory : "/tmp",
                   getpid());
    (void)snprintf(original, sizeof original, "%s-original", path);
    REQUIRE(atexit(remove_files) == 0);
    make_heap();
    struct request request = {.membership = {group_of_sum(own.identity + peer.identity), 0, 2},
                              .keeps_snapshot = true,
                              .token = 1,
                              .count = 2,
                              .members = {own, peer}};
    const enum action actions[] = {OPEN, JOIN, RESUME,  BEGIN, MARK,
                                   WAIT, MARK, PREPARE, SWEEP, FINISH};
    const int input = memfd_create("requests", 0);
    channel = (struct ph_channel){.output = input};
    REQUIRE(ph_channel_greet(&channel, GROUP_GREETING));
    for (size_t index = 0; index < COUNT(actions); index++) {
        if ((request.action = actions[index]) == MARK)
            REQUIRE(write_references(&channel, &(struct ph_references){own.range.address, 1}, 1));
        REQUIRE(write_request(&channel, &request));
    }
    record(&requests, input, GROUP_GREETING);
    REQUIRE(lseek(input, 0, SEEK_SET) == 0);
    record(&replies, run_member(input), GROUP_GREETING);
    REQUIRE(check_heap() == LINKS);
}

/* Both members get the same replies, but for those that are spoilt and the second's heap. */
static void run_coordinator(struct choices choices) {
    static struct member members[2];
    static struct recording others;
    struct group group = {COUNT(members), {&members[0], &members[1]}};
    if (!others.count) {
        others = replies;
        for (size_t index = 0; index < others.count; index++)
            if (others.frames[index].type == FRAME_REPLY)
                memcpy(others.frames[index].contents + offsetof(struct reply, heap), &peer,
                       sizeof peer);
    }
    FOR_EACH_MEMBER (member, &group) {
        member->name = "member";
        member->channel = (struct ph_channel){
            .input = spoil(member == members ? &replies : &others, &choices, tame),
            .output = open("/dev/null", O_WRONLY)};
    }
    end_members(&group, collect_group(&group, (struct group_settings){0}));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!requests.count)
        make_sample();
    struct choices choices = {.next = data, .end = data + size};
    as_json = size % 2;
    run_coordinator(choices);
    close(run_member(spoil(&requests, &choices, tame)));
    check_heap();
    return 0;
}
