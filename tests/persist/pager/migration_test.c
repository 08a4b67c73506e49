/* Files that earlier releases wrote, through power cuts in their first commit and checkpoint. */
#include "lib/persist/pager/checkpoint.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"
#include "tests/heap/support/isolate.h"
#include "tests/persist/support/disk.h"
#include "tests/persist/support/files.h"

#ifndef SAMPLES
#define SAMPLES "tests/persist/samples"
#endif

static struct ph_pager live, seen;
static uint64_t before, after;
static bool is_acknowledged;
static size_t cuts_in_version[PH_FORMAT_VERSION + 1];

/* Checks every page of the latest commit and of each snapshot, and sums up their checksums. */
static uint64_t digest(struct ph_pager *pager) {
    uint64_t sum = 0;
    REQUIRE(ph_pager_verify(pager));
    for (size_t index = 0, count = ph_snapshot_count(pager); index <= count; index++) {
        const uint64_t as_of = index < count ? ph_snapshot_number(pager, index) : PH_LATEST;
        struct ph_page_version version;
        PH_FOR_EACH_PAGE (page, &pager->header, PH_STREAM_CATALOG) {
            REQUIRE(ph_pager_locate(pager, page, as_of, &version));
            sum += version.checksum * (2 * index + 1);
        }
    }
    return sum;
}

static void check_cuts(void) {
    for (int count = 0; count < 4; count++) {
        REQUIRE(disk_imagine_cut() && ph_pager_open(&seen, CUT_PATH, false));
        const uint64_t found = digest(&seen);
        REQUIRE(found == after || (found == before && !is_acknowledged));
        /* An earlier release would misread the new records. */
        REQUIRE(found == before || seen.header.version == PH_FORMAT_VERSION);
        cuts_in_version[seen.header.version]++;
        ph_pager_close(&seen);
    }
}

static void change_a_word_in_each_page(void) {
    uint64_t words[PH_PAGE / sizeof(uint64_t)];
    REQUIRE(ph_wal_begin(&live));
    for (ph_page_id page = 0; page < live.session.state.slices * PH_UNIT_PAGES; page++) {
        REQUIRE(ph_pager_read(&live, page, PH_LATEST, words));
        words[1] += !ph_is_zero_page(words);
        REQUIRE(ph_is_zero_page(words) || ph_wal_put(&live, page, words));
    }
    REQUIRE(ph_wal_end(&live, true, live.session.state.slices));
}

static void open_sample(const char *name) {
    char command[PATH_MAX];
    disk_reset(1);
    disk.is_off = true;
    (void)snprintf(command, sizeof command, "gunzip <'%s/%s' >" LIVE_PATH, SAMPLES, name);
    REQUIRE(system(command) == 0); // NOLINT(cert-env33-c)
    disk_adopt_file();
    REQUIRE(ph_pager_open(&live, LIVE_PATH, true));
}

static void commit_and_checkpoint(const char *name, unsigned version) {
    open_sample(name);
    assert_true(live.header.version == version && live.session.wal_end);
    assert_true(ph_is_sealed(&live.header) == (version > 1));
    before = digest(&live);
    change_a_word_in_each_page();
    after = digest(&live);
    assert_true(after != before);
    ph_pager_close(&live);

    open_sample(name);
    live.double_write_entries = 3;
    disk.watch = check_cuts;
    disk.is_off = false;
    change_a_word_in_each_page();
    is_acknowledged = true;
    assert_true(ph_checkpoint_and_shrink(&live));
    assert_true(cuts_in_version[version] && cuts_in_version[PH_FORMAT_VERSION]);
}

FILE_TEST(a_file_of_format_1_survives_its_migration) {
    commit_and_checkpoint("format1.heap.gz", 1);
}

FILE_TEST(a_file_of_format_2_survives_the_end_of_its_checkpoint) {
    commit_and_checkpoint("format2.heap.gz", 2);
}
