#include "tests/persist/support/scenario.h"

#include "lib/persist/pager/checkpoint.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/refresh.h"
#include "lib/persist/pager/snapshots.h"
#include "lib/persist/pager/wal.h"
#include "tests/heap/support/require.h"
#include "tests/persist/support/disk.h"

#include <string.h>
#include <unistd.h>

enum { MAX_PAGES = 640, TABLE_PAGES = 8, MAX_KEPT = 5, MAX_CANDIDATES = 16, SLICES = 256 };
enum { PAGE_WORDS = PH_PAGE / sizeof(uint64_t), READERS = 2 };

/* A version of each page; 0 is absent. */
struct contents {
    uint32_t versions[MAX_PAGES];
};

struct model {
    bool exists;
    struct contents latest;
    size_t kept_count;
    struct contents kept[MAX_KEPT + 1];
};

struct totals totals;

static struct scenario scenario;
static struct choices choices;
static struct ph_pager live, seen;
static bool is_open, power_is_cut;
static uint32_t last_version;
static struct model now, candidates[MAX_CANDIDATES];
static size_t candidate_count;
static struct contents last_tried;
static struct reader {
    bool is_open;
    struct ph_pager pager;
    struct model model;
    bool was_visited[MAX_PAGES];
} readers[READERS];

/* The data has a gap, so that the file must grow and its checksums take several pages. */
static ph_page_id page_at(size_t index) {
    if (index < TABLE_PAGES)
        return ph_page_in(PH_STREAM_TABLES, index * 40);
    return ph_page_in(PH_STREAM_DATA,
                      index + (index > scenario.pages * 3 / 4 ? 2000 : PH_UNIT_PAGES));
}

/* One version in eight differs from the others in every word, and the rest in a few. */
static void fill(uint64_t *words, size_t index, uint32_t version) {
    const uint64_t common = (uint64_t)(version % 8 ? 1 : version) << 32 | index;
    for (size_t word = 0; word < PAGE_WORDS; word++)
        words[word] = version ? common + word : 0;
    for (size_t count = 0; count < version % 23; count++)
        words[(version * 37 + count * (version % 3 + 1)) % PAGE_WORDS] = version;
    words[0] = (uint64_t)version << 32;
}

static bool read_contents(struct ph_pager *pager, uint64_t as_of, struct contents *contents) {
    uint64_t words[PH_PAGE / sizeof(uint64_t)], expected[COUNT(words)];
    for (size_t index = 0; index < scenario.pages; index++) {
        if (!ph_pager_read(pager, page_at(index), as_of, words))
            return false;
        contents->versions[index] = (uint32_t)(words[0] >> 32);
        fill(expected, index, contents->versions[index]);
        REQUIRE(memcmp(words, expected, PH_PAGE) == 0);
    }
    return true;
}

static bool read_model(struct ph_pager *pager, struct model *model) {
    *model = (struct model){.exists = true};
    if (!read_contents(pager, PH_LATEST, &model->latest) || !ph_snapshots_load(pager))
        return false;
    model->kept_count = ph_snapshot_count(pager);
    REQUIRE(model->kept_count <= MAX_KEPT + 1);
    for (size_t index = 0; index < model->kept_count; index++) {
        if (!read_contents(pager, ph_snapshot_number(pager, index), &model->kept[index]))
            return false;
    }
    return true;
}

static bool is_same(const struct model *one, const struct model *other) {
    return one->exists == other->exists && one->kept_count == other->kept_count &&
           memcmp(&one->latest, &other->latest, sizeof one->latest) == 0 &&
           memcmp(one->kept, other->kept, one->kept_count * sizeof *one->kept) == 0;
}

static void require_candidate(const struct model *model) {
    for (const struct model *other = candidates; other < candidates + candidate_count; other++)
        if (is_same(model, other))
            return;
    REQUIRE(!"the file holds a state that was acknowledged or in flight");
}

static void check_file(const char *path, bool exists, struct model *model) {
    *model = (struct model){0};
    if (exists && !(ph_pager_open(&seen, path, false) && read_model(&seen, model))) {
        (void)fprintf(stderr, "seed %lu: %s\n", scenario.seed, seen.error.text.buffer);
        abort();
    }
    if (exists)
        ph_pager_close(&seen);
    require_candidate(model);
}

static void check_cut(struct model *model) {
    check_file(CUT_PATH, disk_imagine_cut(), model);
    totals.states++;
}

static bool note_visit(void *context, ph_page_id page) {
    struct reader *reader = context;
    for (size_t index = 0; index < scenario.pages; index++)
        reader->was_visited[index] |= page_at(index) == page;
    return true;
}

static void refresh(struct reader *reader) {
    const struct contents old = reader->model.latest;
    const uint64_t commit = reader->pager.session.state.commit;
    bool is_newer;
    memset(reader->was_visited, 0, sizeof reader->was_visited);
    REQUIRE(ph_pager_has_newer_commit(&reader->pager, &is_newer) &&
            ph_pager_refresh(&reader->pager, note_visit, reader) &&
            read_model(&reader->pager, &reader->model));
    REQUIRE(is_newer == (reader->pager.session.state.commit != commit));
    require_candidate(&reader->model);
    for (size_t index = 0; index < scenario.pages; index++)
        REQUIRE(reader->was_visited[index] ||
                old.versions[index] == reader->model.latest.versions[index]);
    totals.refreshes++;
}

/* Requires that a reader still has all that it had, snapshots included, and may refresh it. */
static void check_reader(void) {
    static struct model model;
    struct reader *reader = &readers[choose(&choices, READERS)];
    if (!reader->is_open)
        return;
    REQUIRE(read_model(&reader->pager, &model) && is_same(&model, &reader->model));
    if (one_in(&choices, 16))
        refresh(reader);
}

static void close_reader(struct reader *reader) {
    if (reader->is_open)
        ph_pager_close(&reader->pager);
    reader->is_open = false;
}

static void move_reader(void) {
    struct reader *reader = &readers[choose(&choices, READERS)];
    disk.is_off = true;
    if (!reader->is_open) {
        reader->is_open = true;
        REQUIRE(ph_pager_open(&reader->pager, LIVE_PATH, false) &&
                read_model(&reader->pager, &reader->model));
        require_candidate(&reader->model);
    } else if (one_in(&choices, 3)) {
        close_reader(reader);
    } else {
        refresh(reader);
    }
    disk.is_off = false;
}

static void check_cuts(void) {
    static struct model model;
    if (scenario.has_readers)
        check_reader();
    if (scenario.aims_at_wal && !(live.syncing && strcmp(live.syncing, "the log") == 0))
        return;
    for (size_t count = 0; count < scenario.cuts_per_call; count++)
        check_cut(&model);
    if (scenario.crash_odds && one_in(&choices, scenario.crash_odds)) {
        disk.is_dead = true;
        power_is_cut = one_in(&choices, 2);
        totals.crashes++;
    }
}

static bool skips_sync(void) {
    size_t index = 0;
    while (totals.syncs[index] && strcmp(totals.syncs[index], live.syncing) != 0)
        REQUIRE(++index < COUNT(totals.syncs) - 1);
    totals.syncs[index] = live.syncing;
    return scenario.skipped_sync && strcmp(scenario.skipped_sync, live.syncing) == 0;
}

static void propose(const struct model *model) {
    REQUIRE(candidate_count < MAX_CANDIDATES);
    candidates[candidate_count++] = *model;
}

static void acknowledge(struct model model) {
    now = model;
    candidate_count = 0;
    propose(&now);
}

static void close_live(void) {
    ph_pager_close(&live);
    is_open = false;
}

/* What a kill leaves in the cache may still be lost, so the other candidates stay. */
static void recover(void) {
    close_live();
    disk.is_off = true;
    if (power_is_cut || disk.sync_has_failed || candidate_count > MAX_CANDIDATES / 2 ||
        access(LIVE_PATH, F_OK) != 0) {
        for (size_t index = 0; index < READERS; index++)
            close_reader(&readers[index]);
        check_cut(&now);
        disk_suffer_cut();
        acknowledge(now);
    } else {
        check_file(LIVE_PATH, true, &now);
    }
    disk.is_off = disk.is_dead = disk.sync_has_failed = false;
}

/* After a failure that leaves the pager in use, it holds what it did, or what is half-way. */
static bool check_outcome(bool succeeded) {
    if (!succeeded && !disk.is_dead) {
        REQUIRE(scenario.fail_at && live.error.code == scenario.code);
        REQUIRE(strstr(live.error.text.buffer, strerror(scenario.code)));
        totals.failures++;
    }
    if (disk.is_dead || (!succeeded && (!is_open || live.session.failure_code))) {
        recover();
        return false;
    }
    if (!succeeded) {
        disk.is_off = true;
        REQUIRE(read_model(&live, &now));
        require_candidate(&now);
        disk.is_off = false;
    }
    return succeeded;
}

static void finish_step(bool succeeded, const struct model *next) {
    if (check_outcome(succeeded))
        acknowledge(*next);
}

static void open_live(void) {
    if (!now.exists) {
        const struct model empty = {.exists = true};
        propose(&empty);
        finish_step(ph_pager_create(&live, LIVE_PATH, (uintptr_t)1 << 40), &empty);
    } else {
        is_open = ph_pager_open(&live, LIVE_PATH, true);
        check_outcome(is_open);
    }
}

static struct contents plan_commit(void) {
    struct contents next = now.latest;
    /* A program that comes back tends to try the same thing again. */
    if (last_version && memcmp(&last_tried, &next, sizeof next) != 0 && !one_in(&choices, 4)) {
        next = last_tried;
        next.versions[scenario.pages - 1] = ++last_version;
        return next;
    }
    const size_t count =
        one_in(&choices, 4) ? choose(&choices, scenario.pages) : choose(&choices, 3);
    const size_t first = choose(&choices, scenario.pages - count);
    const bool discards = one_in(&choices, 5);
    for (size_t index = first; index < first + count; index++)
        next.versions[index] = discards ? 0 : ++last_version;
    next.versions[choose(&choices, scenario.pages)] = ++last_version;
    return next;
}

static void commit(void) {
    struct model next = now;
    last_tried = next.latest = plan_commit();
    propose(&next);
    bool filled = ph_wal_begin(&live);
    for (size_t index = 0; filled && index < scenario.pages; index++) {
        uint64_t words[PH_PAGE / sizeof(uint64_t)];
        fill(words, index, next.latest.versions[index]);
        if (next.latest.versions[index] != now.latest.versions[index] || one_in(&choices, 64))
            filled = ph_wal_put_table(&live, page_at(index), words);
    }
    finish_step(ph_wal_end(&live, filled, SLICES), &next);
}

static void add_kept(struct model *model) {
    model->kept[model->kept_count++] = model->latest;
}

static void remove_kept(struct model *model, size_t index) {
    memmove(&model->kept[index], &model->kept[index + 1],
            (--model->kept_count - index) * sizeof *model->kept);
}

static void keep(void) {
    struct model next = now;
    const size_t retained = 1 + choose(&choices, MAX_KEPT);
    while (next.kept_count >= retained)
        remove_kept(&next, 0);
    add_kept(&next);
    propose(&next);
    finish_step(ph_snapshot_create(&live, NULL, (struct ph_retention){.count = retained}), &next);
}

static void drop_or_restore(bool restores) {
    char which[24];
    struct model next = now;
    if (!now.kept_count || !check_outcome(ph_snapshots_load(&live)))
        return;
    const size_t index = choose(&choices, now.kept_count);
    (void)snprintf(which, sizeof which, "%lu", ph_snapshot_number(&live, index));
    if (!restores || now.kept_count > MAX_KEPT - 1) {
        remove_kept(&next, index);
        propose(&next);
        finish_step(ph_snapshot_drop(&live, which), &next);
        return;
    }
    if (ph_snapshot_at(&live, now.kept_count - 1)->state.commit != live.session.state.commit)
        add_kept(&next);
    propose(&next);
    last_tried = next.latest = now.kept[index];
    propose(&next);
    finish_step(ph_snapshot_restore(&live, which), &next);
    totals.restores++;
}

static void checkpoint(void) {
    const uint64_t before = live.session.checkpoints;
    const bool done = ph_checkpoint(&live) || (scenario.has_readers && live.error.code == EAGAIN);
    if (done && one_in(&choices, 2))
        ph_checkpoint_trim_wal(&live, 0);
    if (check_outcome(done)) {
        totals.checkpoints += live.session.checkpoints - before;
        totals.half_checkpoints += ph_is_sealed(&live.header);
    }
}

static void step(void) {
    const size_t kind = choose(&choices, 20);
    if (!is_open)
        open_live();
    else if (scenario.has_readers && one_in(&choices, 3))
        move_reader();
    else if (kind < 9)
        commit();
    else if (kind < 13)
        checkpoint();
    else if (kind < 16)
        keep();
    else if (kind < 19)
        drop_or_restore(kind == 18);
    else
        close_live();
}

void run_scenario(struct scenario wanted) {
    REQUIRE(wanted.pages <= MAX_PAGES);
    scenario = wanted;
    choices = (struct choices){.seed = wanted.seed};
    last_version = 0;
    live.double_write_entries = wanted.seed % 3;
    disk_reset(~wanted.seed);
    disk.watch = check_cuts;
    disk.skips_sync = skips_sync;
    disk.fail_at = wanted.fail_at;
    disk.code = wanted.code;
    acknowledge((struct model){0});
    for (size_t count = 0; count < wanted.steps; count++)
        step();
    power_is_cut = true;
    recover();
    disk.is_off = true;
    if (now.exists) {
        REQUIRE(ph_pager_open(&seen, LIVE_PATH, false) && ph_pager_verify(&seen));
        ph_pager_close(&seen);
    }
}
