/* The pager through power cuts, kills and failing calls. TEST_SEED varies the scenarios. */
#include "tests/heap/support/isolate.h"
#include "tests/persist/support/disk.h"
#include "tests/persist/support/files.h"
#include "tests/persist/support/scenario.h"

#include <signal.h>
#include <sys/resource.h>

/* One scenario in eight has transactions of several records. */
static struct scenario with_crashes(uint64_t number) {
    const char *seed = getenv("TEST_SEED");
    return (struct scenario){
        .seed = number + (seed ? scramble(strtoull(seed, NULL, 0)) : 0),
        .steps = 40,
        .pages = number % 8 == 7 ? 600
                 : number % 2    ? 120
                                 : 24,
        .cuts_per_call = 2,
        .crash_odds = 25,
    };
}

FILE_TEST(every_power_cut_leaves_the_last_commit_or_the_one_in_flight) {
    for (uint64_t number = 0; totals.states < 12000; number++)
        run_scenario(with_crashes(number));
    assert_true(totals.crashes > 100 && totals.checkpoints > 20 && totals.restores > 3);
}

FILE_TEST(readers_keep_their_commits_through_checkpoints_and_kills) {
    for (uint64_t number = 0; totals.states < 5000; number++) {
        struct scenario scenario = with_crashes(number);
        scenario.steps = 150;
        scenario.pages = number % 4 ? 24 : 100;
        scenario.cuts_per_call = 1;
        scenario.crash_odds = 60;
        scenario.has_readers = true;
        run_scenario(scenario);
    }
    assert_true(totals.checkpoints > 20 && totals.half_checkpoints > 30 && totals.refreshes > 100);
}

/* Its name may then be in the kernel's cache only, and the next writer must not rely on that. */
FILE_TEST(a_file_whose_creator_was_killed_keeps_later_commits) {
    for (uint64_t seed = 0; seed < 400; seed++)
        run_scenario((struct scenario){.seed = seed, .steps = 4, .pages = 12, .crash_odds = 20});
    assert_true(totals.crashes > 100);
}

static void run_without_sync(void *what) {
    REQUIRE(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0 && freopen("/dev/null", "w", stderr));
    for (uint64_t number = 0; number < 5000; number++) {
        struct scenario scenario = with_crashes(number);
        scenario.skipped_sync = what;
        scenario.pages = 200;
        scenario.crash_odds = 0;
        /* It takes two cuts in one transaction to show that the log's end must be clean. */
        if (number % 64) {
            scenario.pages = 12;
            scenario.aims_at_wal = true;
            scenario.crash_odds = 2;
            scenario.cuts_per_call = 8;
        }
        run_scenario(scenario);
    }
}

FILE_TEST(no_sync_can_be_left_out) {
    run_scenario((struct scenario){.seed = 1, .steps = 60, .pages = 300});
    size_t count = 0;
    for (; totals.syncs[count]; count++) {
        int status = 0;
        REQUIRE(waitpid(start_child(run_without_sync, (void *)totals.syncs[count]), &status, 0) >
                0);
        if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT)
            fail_msg("nothing needs the sync of %s", totals.syncs[count]);
    }
    assert_int_equal(count, 9);
}

static void fail_each_call(int code) {
    struct scenario scenario = {.seed = 5, .steps = 22, .pages = 100, .code = code};
    run_scenario(scenario);
    assert_true(totals.checkpoints > 0);
    const size_t calls = disk.calls;
    for (scenario.fail_at = 1; scenario.fail_at <= calls; scenario.fail_at++)
        run_scenario(scenario);
    /* A hole that cannot be punched is no failure. */
    assert_in_range(totals.failures, calls / 2, calls);
}

FILE_TEST(a_full_disk_at_any_call_is_reported_and_loses_nothing) {
    fail_each_call(ENOSPC);
}

FILE_TEST(an_io_error_at_any_call_is_reported_and_loses_nothing) {
    fail_each_call(EIO);
}
