/* The store through power cuts, kills and failing calls. TEST_SEED varies the stories. */
#include "tests/heap/support/isolate.h"
#include "tests/persist/support/disk.h"
#include "tests/persist/support/files.h"
#include "tests/persist/support/story.h"

#include <signal.h>
#include <sys/resource.h>

/* One story in eight has transactions of several records. */
static struct story stormy(uint64_t number) {
    const char *seed = getenv("TEST_SEED");
    return (struct story){
        .seed = number + (seed ? scramble(strtoull(seed, NULL, 0)) : 0),
        .steps = 40,
        .pages = number % 8 == 7 ? 600
                 : number % 2    ? 120
                                 : 24,
        .cuts_per_call = 2,
        .mishap_odds = 25,
    };
}

FILE_TEST(every_power_cut_leaves_the_last_commit_or_the_one_in_flight) {
    for (uint64_t number = 0; tally.states < 12000; number++)
        tell(stormy(number));
    assert_true(tally.mishaps > 100 && tally.checkpoints > 50 && tally.restores > 3);
}

/* Its name may then be in the kernel's cache only, and the next writer must not rely on that. */
FILE_TEST(a_file_whose_creator_was_killed_keeps_later_commits) {
    for (uint64_t seed = 0; seed < 400; seed++)
        tell((struct story){.seed = seed, .steps = 4, .pages = 12, .mishap_odds = 20});
    assert_true(tally.mishaps > 100);
}

static void tell_without_sync(void *what) {
    REQUIRE(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0 && freopen("/dev/null", "w", stderr));
    for (uint64_t number = 0; number < 5000; number++) {
        struct story story = stormy(number);
        story.skipped_sync = what;
        story.pages = 200;
        story.mishap_odds = 0;
        /* It takes two cuts in one transaction to show that the log's end must be clean. */
        if (number % 64) {
            story.pages = 12;
            story.aims_at_log = true;
            story.mishap_odds = 2;
            story.cuts_per_call = 8;
        }
        tell(story);
    }
}

FILE_TEST(no_sync_can_be_left_out) {
    tell((struct story){.seed = 1, .steps = 60, .pages = 300});
    size_t count = 0;
    for (; tally.syncs[count]; count++) {
        int status = 0;
        REQUIRE(waitpid(start_child(tell_without_sync, (void *)tally.syncs[count]), &status, 0) >
                0);
        if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT)
            fail_msg("nothing needs the sync of %s", tally.syncs[count]);
    }
    assert_int_equal(count, 7);
}

static void fail_each_call(int code) {
    struct story story = {.seed = 5, .steps = 22, .pages = 100, .code = code};
    tell(story);
    assert_true(tally.checkpoints > 0);
    const size_t calls = disk.calls;
    for (story.fail_at = 1; story.fail_at <= calls; story.fail_at++)
        tell(story);
    /* A hole that cannot be punched is no failure. */
    assert_in_range(tally.failures, calls / 2, calls);
}

FILE_TEST(a_full_disk_at_any_call_is_reported_and_loses_nothing) {
    fail_each_call(ENOSPC);
}

FILE_TEST(an_io_error_at_any_call_is_reported_and_loses_nothing) {
    fail_each_call(EIO);
}
