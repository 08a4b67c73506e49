/* The receiver on a simulated disk, and under every cut and flipped bit of a stream. */
#include "tests/heap/support/isolate.h"
#include "tests/persist/support/disk.h"
#include "tests/persist/support/files.h"
#include "tests/replicate/pages.h"

#include <sys/mman.h>

/* Enough new pages in a commit that some of them bypass the WAL. */
enum { MANY = 60 };

static struct history history;
static size_t from, to, cuts, cuts_with_new;

static void require_old_or_new(const char *path) {
    const uint64_t contents = contents_of(path);
    REQUIRE(contents == history.contents[from] || contents == history.contents[to]);
    cuts++;
    cuts_with_new += contents == history.contents[to];
}

/* The disk knows a new replica under any name, but a cut matters only once it has its own. */
static void cut_power(void) {
    if (access(LIVE_PATH, F_OK) == 0 && disk_imagine_cut())
        require_old_or_new(CUT_PATH);
}

/* Goes from one commit to another. Once that has returned, the new one must be durable. */
static void step(size_t number, int stream, bool forces) {
    from = to;
    to = number;
    assert_int_equal(receive_from(stream, LIVE_PATH, forces), 0);
    disk.is_off = true;
    assert_true(disk_imagine_cut());
    assert_int_equal(contents_of(CUT_PATH), history.contents[to]);
    disk.is_off = false;
}

FILE_TEST(a_power_cut_at_any_moment_leaves_the_old_commit_or_the_new) {
    history = make_history("primary", 1, MANY);
    disk_reset(1);
    disk.watch = cut_power;
    step(1, history.whole[1], false);
    step(2, history.increment[2], false);
    step(4, history.whole[4], false);
    step(2, history.whole[2], true);
    step(3, history.increment[3], false);
    assert_in_range(cuts_with_new, 20, cuts - 20);
}

static size_t moments, last_moment;

static void die_at_last_moment(void) {
    if (++moments == last_moment) {
        disk_imagine_cut();
        disk.is_dead = true;
    }
}

static void start_replica(uint64_t seed) {
    disk_reset(seed);
    assert_int_equal(receive_from(history.whole[from = 2], LIVE_PATH, false), 0);
    to = 3;
    moments = disk.calls = 0;
}

/* The label is in the same transaction as the pages, or the replica would seem to have diverged. */
static void catch_up(void) {
    require_old_or_new(LIVE_PATH);
    if (contents_of(LIVE_PATH) == history.contents[from])
        assert_int_equal(receive_from(history.increment[to], LIVE_PATH, false), 0);
    assert_int_equal(receive_from(history.increment[to + 1], LIVE_PATH, false), 0);
    assert_int_equal(contents_of(LIVE_PATH), history.contents[to + 1]);
}

FILE_TEST(a_replica_catches_up_after_a_power_cut_or_a_kill) {
    history = make_history("primary", 2, MANY / 6);
    for (last_moment = 1;; last_moment++) {
        start_replica(last_moment);
        disk.watch = die_at_last_moment;
        receive_from(history.increment[to], LIVE_PATH, false);
        if (moments < last_moment)
            break;
        disk.watch = NULL;
        disk.is_dead = false;
        disk.is_off = true;
        if (last_moment % 3)
            disk_suffer_cut();
        disk.is_off = false;
        catch_up();
    }
    assert_in_range(cuts_with_new, 5, cuts - 5);
}

FILE_TEST(and_after_a_call_that_fails) {
    history = make_history("primary", 3, MANY / 6);
    size_t failures = 0;
    for (size_t call = 1;; call++) {
        start_replica(0);
        disk.fail_at = call;
        disk.code = call % 2 ? EIO : ENOSPC;
        const bool has_failed = receive_from(history.increment[to], LIVE_PATH, false);
        if (disk.calls < call)
            break;
        disk.fail_at = 0;
        failures += has_failed;
        assert_true(has_failed || contents_of(LIVE_PATH) == history.contents[to]);
        catch_up();
    }
    assert_true(failures > 10);
}

FILE_TEST(every_cut_and_every_flipped_bit_is_refused_for_what_it_is) {
    history = make_history("primary", 4, 1);
    static uint8_t bytes[64 * PH_PAGE];
    const size_t size = (size_t)pread(history.increment[2], bytes, sizeof bytes, 0);
    const int spoilt = memfd_create("spoilt", 0);
    assert_in_range(size, 2 * PH_PAGE, sizeof bytes - 1);
    assert_int_equal(receive_from(history.whole[1], "replica", false), 0);
    /* Every byte up to the first page's contents, and a sample of the rest. */
    for (size_t at = 0; at < size; at += at < 200 || size - at < 100 ? 1 : 97) {
        REQUIRE(ftruncate(spoilt, 0) == 0 && pwrite(spoilt, bytes, at, 0) == (ssize_t)at);
        assert_int_equal(receive_from(spoilt, "replica", true), ENODATA);
        bytes[at] ^= (uint8_t)(1 << at % 8);
        REQUIRE(pwrite(spoilt, bytes, size, 0) == (ssize_t)size);
        bytes[at] ^= (uint8_t)(1 << at % 8);
        assert_int_equal(receive_from(spoilt, "replica", true), at >= PH_GREETING_SIZE ? EBADMSG
                                                                : at == PH_GREETING_SIZE - 1
                                                                    ? ENOTSUP
                                                                    : ENOMSG);
    }
    assert_int_equal(contents_of("replica"), history.contents[1]);
    assert_int_equal(receive_from(history.increment[2], "replica", false), 0);
    assert_int_equal(contents_of("replica"), history.contents[2]);
}
