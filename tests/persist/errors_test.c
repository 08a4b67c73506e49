/* Each bad file or bad moment gives an error that names its cause, and changes nothing. */
#include "tests/persist/support/heaps.h"

#include <sys/resource.h>
#include <sys/syscall.h>

enum { BLOCK = 4096, SIZE = 20000 };

static void *make_heap(void) {
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", SIZE, 1);
    void *block = root(heap, "block");
    succeeds(phalloc_close(heap));
    return block;
}

static char *contents_of_file(void) {
    const size_t size = (size_t)file_status(PATH).st_size;
    char *bytes = new_array(size, 1);
    read_at(PATH, 0, bytes, size);
    return bytes;
}

static void assert_refused(int error, const char *words) {
    const size_t size = (size_t)file_status(PATH).st_size;
    char *before = contents_of_file();
    ASSERT_OPEN_FAILS(error, words, 0);
    ASSERT_OPEN_FAILS(error, PATH ": ", .flags = PHALLOC_OPEN_READ_ONLY);
    char *after = contents_of_file();
    assert_true((size_t)file_status(PATH).st_size == size && memcmp(before, after, size) == 0);
    free(before);
    free(after);
}

FILE_TEST(other_files_are_left_alone) {
    write_at(PATH, 0, "", 0);
    assert_refused(EINVAL, "empty");
    write_at(PATH, 0, "Dear diary", 10);
    assert_refused(EINVAL, "not a phalloc heap");
    write_at(PATH, PH_MIB, "end", 3);
    assert_refused(EINVAL, "not a phalloc heap");
    REQUIRE(unlink(PATH) == 0 && mkfifo(PATH, 0600) == 0);
    ASSERT_OPEN_FAILS(EINVAL, "not a regular file", .flags = PHALLOC_OPEN_READ_ONLY);
    REQUIRE(unlink(PATH) == 0 && mkdir(PATH, 0700) == 0);
    ASSERT_OPEN_FAILS(EISDIR, "directory", 0);
    REQUIRE(rmdir(PATH) == 0 && symlink("nowhere", PATH) == 0);
    ASSERT_OPEN_FAILS(ENOENT, "No such file", 0);
}

FILE_TEST(bad_arguments_are_refused) {
    assert_string_equal(phalloc_last_error(), "");
    assert_failed(!phalloc_open(NULL, NULL), EINVAL, "NULL");
    assert_failed(!phalloc_open("missing/heap", NULL), ENOENT, "missing/heap: cannot create");
    ASSERT_OPEN_FAILS(ENOENT, "cannot open", .flags = PHALLOC_OPEN_EXISTING);
    ASSERT_OPEN_FAILS(EINVAL, "does not know", .flags = 1024);
    ASSERT_OPEN_FAILS(EINVAL, "does not know", .reserved[3] = 1);
    ASSERT_OPEN_FAILS(EINVAL, "multiple of 2 MiB", .address = (void *)0x7000001000);
    assert_failed(phalloc_commit(NULL), EINVAL, "NULL");
    assert_failed(!phalloc_heap_malloc(NULL, 1), EINVAL, "NULL");
    assert_failed(!phalloc_persistent_heap(), ENOENT, "PHALLOC_PERSIST");
    assert_int_equal(access(PATH, F_OK), -1);

    phalloc_heap *heap = OPEN(.flags = PHALLOC_OPEN_NEW, .address = (void *)0x2000000000);
    assert_ptr_equal(statistics_of(heap).address, 0x2000000000);
    ASSERT_OPEN_FAILS(EEXIST, "exists", .flags = PHALLOC_OPEN_NEW);
    assert_failed(!phalloc_heap_malloc(heap, SIZE_MAX), ENOMEM, "cannot grow");
    assert_failed(!phalloc_heap_calloc(heap, SIZE_MAX / 2, 3), ENOMEM, "cannot grow");
    assert_failed(!phalloc_heap_aligned_alloc(heap, 48, 1), EINVAL, "power of two");
    succeeds(phalloc_close(heap));
    assert_failed(phalloc_close(heap), EINVAL, "closed");
    assert_failed(!phalloc_heap_malloc(heap, 1), EINVAL, "closed");
}

FILE_TEST(a_truncated_file_is_refused) {
    make_heap();
    const off_t lengths[] = {file_status(PATH).st_size - 1, 100000, 5000, 100};
    for (size_t index = 0; index < COUNT(lengths); index++) {
        REQUIRE(truncate(PATH, lengths[index]) == 0);
        assert_refused(EBADMSG, "truncated");
    }
}

FILE_TEST(one_header_may_be_lost_but_not_both) {
    make_heap();
    flip_bit(PATH, 100, 0);
    flip_bit(PATH, BLOCK + 100, 0);
    assert_refused(EBADMSG, "header");
    flip_bit(PATH, BLOCK + 100, 0);
    assert_true(holds(OPEN(0), "block", SIZE, 1));
}

FILE_TEST(a_taken_address_is_named) {
    char *page = (char *)ph_round_down((uintptr_t)make_heap(), 64 * PH_KIB);
    REQUIRE(mmap(page, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == page);
    *page = 'x';
    assert_refused(EADDRINUSE, "is taken");
    assert_int_equal(*page, 'x');
    munmap(page, 1);
    assert_true(holds(OPEN(0), "block", SIZE, 1));
    ASSERT_OPEN_FAILS(EADDRINUSE, "is taken", .flags = PHALLOC_OPEN_READ_ONLY);
}

FILE_TEST(a_heap_stops_growing_at_another_mapping) {
    phalloc_heap *heap = OPEN(0);
    char *obstacle = (char *)statistics_of(heap).address + 8 * PH_MIB;
    REQUIRE(mmap(obstacle, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == obstacle);
    put(heap, "block", 6 * PH_MIB, 1);
    assert_failed(!phalloc_heap_malloc(heap, 6 * PH_MIB), ENOMEM, "another mapping");
    succeeds(phalloc_close(heap));
    assert_true(holds(OPEN(0), "block", 6 * PH_MIB, 1));
}

FILE_TEST(a_commit_that_finds_no_room_can_be_tried_again) {
    make_heap();
    phalloc_heap *heap = OPEN(0);
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    REQUIRE(setrlimit(RLIMIT_FSIZE,
                      &(struct rlimit){(rlim_t)file_status(PATH).st_size, limit.rlim_max}) == 0);
    put(heap, "block", SIZE, 2);
    put(heap, "large", 20 * PH_MIB, 3);
    assert_failed(phalloc_commit(heap), EFBIG, "cannot lengthen the file: File too large");
    REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    succeeds(phalloc_close(heap));
    heap = OPEN(.flags = PHALLOC_OPEN_VERIFY);
    assert_true(holds(heap, "block", SIZE, 2) && holds(heap, "large", 20 * PH_MIB, 3));
}

FILE_TEST(a_failed_sync_is_never_tried_again) {
    make_heap();
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", SIZE, 2);
    SKIP_UNLESS(forbid_call(SYS_fdatasync), "there is no seccomp");
    assert_failed(phalloc_commit(heap), EPERM, "cannot sync");
    assert_failed(phalloc_close(heap), EPERM, "earlier failure");
    assert_true(holds(OPEN(0), "block", SIZE, 1));
}

static void stay(void *ready) {
    REQUIRE(write(*(int *)ready, "", 1) == 1);
    pause();
}

/* Makes a file with a snapshot, base pages, and a WAL that a child has kept from being emptied. */
static void make_rich_heap(void) {
    int ready[2];
    char byte;
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", SIZE, 1);
    put(heap, "still", 100, 9);
    succeeds(phalloc_snapshot_keep(heap, "old"));
    put(heap, "block", SIZE, 2);
    succeeds(phalloc_close(heap));
    heap = OPEN(0);
    REQUIRE(pipe(ready) == 0);
    const pid_t child = start_child(stay, &ready[1]);
    REQUIRE(read(ready[0], &byte, 1) == 1);
    put(heap, "logged", SIZE, 3);
    succeeds(phalloc_commit(heap));
    put(heap, "logged", SIZE, 4);
    succeeds(phalloc_close(heap));
    REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
}

static bool is_caught(void) {
    phalloc_heap *heap = phalloc_open(
        PATH, &(phalloc_open_options){.flags = PHALLOC_OPEN_READ_ONLY | PHALLOC_OPEN_VERIFY});
    if (!heap) {
        assert_failed(true, EBADMSG, "damaged");
        return true;
    }
    assert_true(statistics_of(heap).log_bytes > 0);
    assert_true(holds(heap, "block", SIZE, 2) && holds(heap, "logged", SIZE, 4) &&
                holds(heap, "still", 100, 9));
    succeeds(phalloc_close(heap));
    heap = OPEN(.snapshot = "old");
    assert_true(holds(heap, "block", SIZE, 1));
    succeeds(phalloc_close(heap));
    return false;
}

FILE_TEST(a_flipped_bit_or_a_lost_block_is_caught_or_does_no_harm) {
    static const char zeroes[BLOCK];
    struct choices choices = {.seed = 3};
    make_rich_heap();
    char *whole = contents_of_file();
    size_t blocks = 0, caught = 0;
    for (size_t at = 0; at < (size_t)file_status(PATH).st_size; at += BLOCK) {
        if (memcmp(whole + at, zeroes, BLOCK) == 0)
            continue;
        blocks++;
        for (int trial = 0; trial < 8; trial++) {
            if (trial)
                flip_bit(PATH, at + choose(&choices, trial < 4 ? 64 : BLOCK),
                         (unsigned)choose(&choices, 8));
            else
                write_at(PATH, at, zeroes, BLOCK);
            caught += is_caught();
            write_at(PATH, at, whole + at, BLOCK);
        }
    }
    assert_in_range(caught, blocks * 8 * 3 / 4, (blocks - 2) * 8);
    assert_false(is_caught());
    free(whole);
}

static size_t offset_in_file(const void *bytes, size_t size) {
    char *whole = contents_of_file();
    const char *found = memmem(whole, (size_t)file_status(PATH).st_size, bytes, size);
    REQUIRE(found);
    const size_t offset = (size_t)(found - whole);
    free(whole);
    return offset;
}

FILE_TEST(damage_before_the_tail_of_the_log_is_not_taken_for_a_crash) {
    uint64_t words[8];
    make_heap();
    phalloc_heap *heap = OPEN(0);
    for (uint64_t seed = 2; seed < 5; seed++) {
        put(heap, "block", SIZE, seed);
        succeeds(phalloc_commit(heap));
    }
    REQUIRE(rename(PATH, "open") == 0);
    const size_t size = (size_t)file_status("open").st_size;
    char *whole = new_array(size, 1);
    read_at("open", 0, whole, size);
    write_at(PATH, 0, whole, size);
    free(whole);
    succeeds(phalloc_abandon(heap));

    const size_t middle = offset_in_file(paint(words, sizeof words, 3), sizeof words);
    flip_bit(PATH, middle, 0);
    assert_refused(EBADMSG, "in its log");
    flip_bit(PATH, middle, 0);
    flip_bit(PATH, offset_in_file(paint(words, sizeof words, 4), sizeof words), 0);
    assert_true(holds(OPEN(0), "block", SIZE, 3));
}

FILE_TEST(a_damaged_table_is_found_on_first_use_and_stops_commits) {
    void *block = make_heap();
    const uint32_t size_and_count[] = {20480, 1};
    flip_bit(PATH, offset_in_file(size_and_count, sizeof size_and_count), 0);
    phalloc_heap *heap = OPEN(0);
    assert_true(holds(heap, "block", SIZE, 1));
    free(block);
    assert_failed(phalloc_close(heap), EBADMSG, "tables fails its checksum");
}
