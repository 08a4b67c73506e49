/* The file's locks hold on each kind of file system, even once every descriptor is closed. */
#include "tests/persist/support/heaps.h"
#include "tests/persist/support/mounts.h"
#include "tests/persist/support/turns.h"

#include <glob.h>
#include <sys/file.h>
#include <sys/mount.h>

enum { SIZE = 100000 };

#define ROOM (64 * PH_MIB)

static phalloc_heap *heap;
static bool keeps_descriptors;

static void make_heap(void) {
    heap = OPEN(0);
    put(heap, "block", SIZE, 1);
    succeeds(phalloc_snapshot_keep(heap, "first"));
    succeeds(phalloc_close(heap));
}

static void close_descriptors(void) {
    if (!keeps_descriptors)
        closefrom(ends[CHILD] + 1);
}

static void let_child_finish(pid_t child) {
    tell(PARENT);
    assert_true(child_passes(child));
}

static void write_without_descriptors(void *unused) {
    (void)unused;
    heap = OPEN(0);
    close_descriptors();
    take_turn(CHILD);
    succeeds(phalloc_close(heap));
}

static void check_writer(void) {
    const pid_t child = start(write_without_descriptors, NULL);
    await(PARENT);
    ASSERT_OPEN_FAILS(EBUSY, "locked", 0);
    let_child_finish(child);
}

/* Without options it is a forked child that has the heap already. */
static void read_without_descriptors(void *options) {
    if (options)
        heap = open_with(PATH, *(phalloc_open_options *)options);
    close_descriptors();
    take_turn(CHILD);
    assert_true(holds(heap, "block", SIZE, 1));
    succeeds(phalloc_verify(heap));
}

/* A checkpoint at closing would overwrite the base page that the child has mapped. */
static void overwrite_and_restore(pid_t child) {
    put(heap, "block", SIZE, 2);
    succeeds(phalloc_close(heap));
    let_child_finish(child);
    heap = OPEN(0);
    assert_int_equal(statistics_of(heap).log_bytes, 0);
    put(heap, "block", SIZE, 1);
    succeeds(phalloc_close(heap));
}

static void check_reader(void) {
    const pid_t child =
        start(read_without_descriptors, &(phalloc_open_options){.flags = PHALLOC_OPEN_READ_ONLY});
    await(PARENT);
    heap = OPEN(0);
    overwrite_and_restore(child);
}

static void check_snapshot(void) {
    const pid_t child =
        start(read_without_descriptors, &(phalloc_open_options){.snapshot = "first"});
    await(PARENT);
    heap = OPEN(0);
    assert_failed(phalloc_snapshot_drop(heap, "first"), EBUSY, "is open");
    overwrite_and_restore(child);
}

static void check_forked_child(void) {
    heap = OPEN(0);
    const pid_t child = start(read_without_descriptors, NULL);
    await(PARENT);
    overwrite_and_restore(child);
}

static void check_every_lock(void) {
    check_snapshot();
    check_reader();
    check_forked_child();
    check_writer();
}

FILE_TEST(locks_hold_in_the_temporary_directory) {
    make_heap();
    check_every_lock();
}

FILE_TEST(locks_hold_on_tmpfs) {
    enter_tmpfs(ROOM);
    make_heap();
    check_every_lock();
}

FILE_TEST(locks_hold_on_fuse) {
    enter_fuse();
    make_heap();
    check_every_lock();
}

FILE_TEST(locks_hold_on_overlayfs_and_leave_no_lock_file) {
    enter_overlay(ROOM);
    replace_shared_memory(0);
    make_heap();
    check_every_lock();
    succeeds(phalloc_snapshot_drop(heap = OPEN(0), "first"));
    glob_t found;
    assert_true(glob("/dev/shm/*", 0, NULL, &found) == 0 && found.gl_pathc == 3);
    succeeds(phalloc_close(heap));
    assert_int_equal(glob("/dev/shm/*", 0, NULL, &found), GLOB_NOMATCH);
}

FILE_TEST(locks_hold_for_a_file_that_starts_in_a_lower_layer) {
    make_heap();
    enter_overlay(ROOM);
    check_every_lock();
}

static void write_with_other_lock_files(void *unused) {
    (void)unused;
    replace_shared_memory(0);
    await(CHILD);
    ASSERT_OPEN_FAILS(EBUSY, "locked", 0);
    take_turn(CHILD);
    heap = OPEN(0);
    put(heap, "block", SIZE, 2);
    succeeds(phalloc_close(heap));
}

FILE_TEST(a_writer_that_both_locks_have_failed_overwrites_nothing) {
    enter_overlay(ROOM);
    make_heap();
    const pid_t child = start(write_with_other_lock_files, NULL);
    heap = OPEN(0);
    take_turn(PARENT);
    /* The heap's descriptors have higher numbers. */
    close_descriptors();
    let_child_finish(child);
    put(heap, "block", SIZE, 3);
    assert_failed(phalloc_close(heap), ESTALE, "another process has written");
    assert_true(holds(OPEN(.flags = PHALLOC_OPEN_VERIFY), "block", SIZE, 2));
}

FILE_TEST(a_writer_still_sees_readers_come_and_go_after_chroot) {
    enter_overlay(ROOM);
    make_heap();
    const pid_t child =
        start(read_without_descriptors, &(phalloc_open_options){.flags = PHALLOC_OPEN_READ_ONLY});
    await(PARENT);
    heap = OPEN(0);
    REQUIRE(chroot(".") == 0);
    put(heap, "block", SIZE, 2);
    succeeds(phalloc_snapshot_keep(heap, "second"));
    succeeds(phalloc_snapshot_drop(heap, "second"));
    assert_int_equal(statistics_of(heap).checkpoints, 0);
    let_child_finish(child);
    succeeds(phalloc_snapshot_drop(heap, "first"));
    assert_int_equal(statistics_of(heap).log_bytes, 0);
}

static void enter_overlay_without_lock_files(void) {
    make_heap();
    enter_overlay(ROOM);
    replace_shared_memory(MS_RDONLY);
}

FILE_TEST(descriptors_hold_the_locks_where_there_can_be_no_lock_file) {
    enter_overlay_without_lock_files();
    keeps_descriptors = true;
    check_every_lock();
}

FILE_TEST(and_a_forked_child_may_still_close_them) {
    enter_overlay_without_lock_files();
    check_forked_child();
}

static void become_writer(void *unused) {
    (void)unused;
    close_descriptors();
    await(CHILD);
    put(heap, "block", SIZE, 2);
    succeeds(phalloc_commit(heap));
    take_turn(CHILD);
    succeeds(phalloc_snapshot_drop(heap, "first"));
    assert_int_equal(statistics_of(heap).log_bytes, 0);
}

FILE_TEST(and_then_become_the_only_writer) {
    enter_overlay_without_lock_files();
    heap = OPEN(0);
    const pid_t child = start(become_writer, NULL);
    succeeds(phalloc_abandon(heap));
    take_turn(PARENT);
    ASSERT_OPEN_FAILS(EBUSY, "locked", 0);
    let_child_finish(child);
}

static void lose_lock_and_take_it_again(void *unused) {
    (void)unused;
    heap = OPEN(0);
    close_descriptors();
    take_turn(CHILD);
    put(heap, "block", SIZE, 2);
    assert_failed(phalloc_commit(heap), EBUSY, "closed its descriptors");
    take_turn(CHILD);
    succeeds(phalloc_commit(heap));
    take_turn(CHILD);
}

FILE_TEST(a_writer_that_has_closed_them_writes_only_once_it_has_its_lock_again) {
    enter_overlay_without_lock_files();
    const pid_t child = start(lose_lock_and_take_it_again, NULL);
    await(PARENT);
    heap = OPEN(0);
    take_turn(PARENT);
    succeeds(phalloc_abandon(heap));
    take_turn(PARENT);
    ASSERT_OPEN_FAILS(EBUSY, "locked", 0);
    let_child_finish(child);
    assert_true(holds(OPEN(.flags = PHALLOC_OPEN_VERIFY), "block", SIZE, 2));
}

FILE_TEST(a_file_that_cannot_be_locked_at_all_is_refused) {
    enter_fuse();
    make_heap();
    replace_shared_memory(MS_RDONLY);
    ASSERT_OPEN_FAILS(ENOLCK, "/dev/shm", 0);
    ASSERT_OPEN_FAILS(ENOLCK, "/dev/shm", .flags = PHALLOC_OPEN_READ_ONLY);
}

FILE_TEST(lock_files_belong_to_the_readers_of_the_heap_and_no_others_count) {
    enum { OWNER = 1001, GROUP = 1002, OTHER = 1003 };
    enter_overlay(ROOM);
    replace_shared_memory(0);
    make_heap();
    SKIP_UNLESS(chown(PATH, OWNER, GROUP) == 0, "this process may not give files away");
    REQUIRE(chmod(PATH, 0640) == 0);
    heap = OPEN(0);
    glob_t found;
    assert_true(glob("/dev/shm/*", 0, NULL, &found) == 0 && found.gl_pathc == 3);
    for (size_t index = 0; index < found.gl_pathc; index++) {
        const struct stat status = file_status(found.gl_pathv[index]);
        assert_true(status.st_uid == OWNER && status.st_gid == GROUP);
        assert_int_equal(status.st_mode & ALLPERMS, 0440);
    }
    succeeds(phalloc_close(heap));
    for (size_t index = 0; index < found.gl_pathc; index++) {
        const int file = open(found.gl_pathv[index], O_CREAT | O_RDONLY, 0444);
        REQUIRE(fchown(file, OTHER, OTHER) == 0 && flock(file, LOCK_EX) == 0);
    }
    keeps_descriptors = true;
    check_writer();
    check_reader();
}
