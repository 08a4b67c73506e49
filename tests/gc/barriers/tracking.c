/* What only dirty-pages needs or does. */
#include "tests/gc/barriers/disruptions.h"

#include <fcntl.h>
#include <sys/stat.h>

static const long tracker_calls[] = {SYS_userfaultfd, -1};

static void refuse_tracker(void) {
    filter_calls(tracker_calls, SECCOMP_RET_ERRNO | EPERM);
}

static void kill_for_tracker(void) {
    filter_calls(tracker_calls, SECCOMP_RET_KILL_PROCESS);
}

/* With so short a target, no heap is small enough for stopping to be as good. */
static void leave_choice(void) {
    CHECK(unsetenv("PHALLOC_GC_BARRIER") == 0 && setenv("PHALLOC_GC_PAUSE", "10us", 1) == 0);
}

static void refuse_tracker_and_leave_choice(void) {
    refuse_tracker();
    leave_choice();
}

/* Returns what was said meanwhile. */
static const char *play_until(const char *kind_of_cycle) {
    capture_standard_error();
    struct game *game = start_slow_game();
    for (int cycles = 0; counter(kind_of_cycle) < 3; cycles++) {
        CHECK(cycles < 200);
        play_in_steps(game, 1);
    }
    return end_capture();
}

static const char *play_without_tracker(void (*preparation)(void)) {
    restart_after(preparation);
    const char *said = play_until("gc.snapshot_cycles");
    CHECK(counter("gc.dirty_pages_cycles") == 0 && counter("gc.barrier_failures") > 0);
    return said;
}

static const char warning[] = "phalloc: doing without PHALLOC_GC_BARRIER=dirty-pages: the system "
                              "does not allow userfaultfd\n";

PROBE(a_filter_that_refuses_userfaultfd_leaves_snapshots) {
    CHECK(strcmp(play_without_tracker(refuse_tracker), warning) == 0);
}

PROBE(a_filter_that_kills_for_userfaultfd_leaves_snapshots) {
    CHECK(strcmp(play_without_tracker(kill_for_tracker), warning) == 0);
}

PROBE(auto_falls_back_in_silence) {
    CHECK(!*play_without_tracker(refuse_tracker_and_leave_choice));
}

PROBE(auto_prefers_dirty_pages) {
    restart_after(leave_choice);
    CHECK(!*play_until("gc.dirty_pages_cycles"));
    CHECK_EQUAL(counter("gc.snapshot_cycles"), 0);
}

/* The program's own are all below the first of these. */
enum { FIRST_HIGH = 64, DESCRIPTORS = 1024 };

static size_t list_collectors_descriptors(int *list) {
    size_t count = 0;
    for (int descriptor = FIRST_HIGH; descriptor < DESCRIPTORS; descriptor++)
        if (fcntl(descriptor, F_GETFD) == FD_CLOEXEC)
            list[count++] = descriptor;
    return count;
}

/* The writes that follow are not noted, and the next cycle may have been meant to be minor. */
static void go_on_untracked(struct game *game) {
    capture_standard_error();
    make_moves(game, 200);
    play_in_steps(game, 1);
    play_until_barrier_returns(game);
    end_capture();
}

static size_t victim;

static void close_descriptor(struct game *game) {
    int list[DESCRIPTORS];
    const size_t count = list_collectors_descriptors(list);
    CHECK(victim >= count || close(list[victim]) == 0);
    go_on_untracked(game);
}

PROBE(the_program_may_close_either_descriptor) {
    for (victim = 0; victim < 2; victim++)
        disrupt_at_each_step(close_descriptor);
}

static int taken[DESCRIPTORS];
static size_t taken_count;

static void check_files_untouched(void) {
    for (size_t index = 0; index < taken_count; index++) {
        struct stat status;
        CHECK(fstat(taken[index], &status) == 0 && S_ISREG(status.st_mode));
        CHECK(status.st_size == 100 && lseek(taken[index], 0, SEEK_CUR) == 0);
    }
}

static void reuse_descriptors(struct game *game) {
    const int file = new_file(100);
    taken_count = list_collectors_descriptors(taken);
    for (size_t index = 0; index < taken_count; index++)
        CHECK_EQUAL(dup2(file, taken[index]), taken[index]);
    run_in_child(check_files_untouched);
    go_on_untracked(game);
    check_files_untouched();
}

PROBE(the_program_may_reuse_the_descriptors) {
    disrupt_at_each_step(reuse_descriptors);
}

PROBE(the_descriptors_are_few_and_do_not_outlive_exec) {
    int list[DESCRIPTORS];
    const size_t before = list_collectors_descriptors(list);
    play_in_steps(start_slow_game(), 5);
    CHECK_BETWEEN(list_collectors_descriptors(list) - before, 1, 2);
}

/* A page that the blocks fill, all of them live. */
static char *page_of_small_blocks(void) {
    static char *volatile blocks[4096];
    for (size_t index = 0; index < LENGTH(blocks); index++)
        blocks[index] = phalloc_gc_aligned_alloc(PHALLOC_GC_UNCOLLECTABLE, KIB, KIB);
    char *middle = blocks[LENGTH(blocks) / 2];
    return middle - (uintptr_t)middle % page_size();
}

static char *small_page;

static void protect_small_blocks_for_a_while(struct game *game) {
    capture_standard_error();
    spot = small_page;
    const struct bait bait = lay_bait(BAIT_SIZE, hide_at_spot);
    CHECK(mprotect(small_page, page_size(), PROT_NONE) == 0);
    play_in_steps(game, 2);
    CHECK(strstr(end_capture(), "doing without"));
    CHECK(mprotect(small_page, page_size(), READ_WRITE) == 0);
    play_until_barrier_returns(game);
    CHECK(is_intact(bait));
}

PROBE(another_barrier_stands_in_while_small_blocks_are_protected) {
    small_page = page_of_small_blocks();
    disrupt_at_each_step(protect_small_blocks_for_a_while);
}

static NOINLINE void drop_guarded_blocks(size_t size) {
    for (int count = 0; count < 20; count++) {
        char *block = phalloc_gc_aligned_alloc(PHALLOC_GC_COLLECTABLE, page_size(), size);
        OR_SKIP(madvise(block + page_size(), page_size(), GUARD_INSTALL) == 0);
    }
}

/* Poison, and the next user of that memory, would fault on a guard that stayed. */
PROBE(garbage_is_reclaimed_without_its_guard_pages) {
    for (size_t size = 3 * page_size(); size < 2 * MIB; size *= 4) {
        collect();
        const intmax_t before = counter("gc.reclaimed_bytes");
        drop_guarded_blocks(size);
        collect();
        CHECK(counter("gc.reclaimed_bytes") - before > (intmax_t)(10 * size));
    }
}
