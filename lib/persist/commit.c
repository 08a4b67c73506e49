#include "lib/persist/commit.h"

#include "lib/heap/hooks.h"
#include "lib/os/clock.h"
#include "lib/persist/checkpoint.h"
#include "lib/persist/header.h"
#include "lib/persist/heirs.h"
#include "lib/persist/log.h"
#include "lib/persist/roots.h"
#include "lib/persist/sheets.h"
#include "lib/persist/snapshots.h"
#include "lib/persist/spill.h"
#include "lib/persist/tables.h"
#include "policies/checkpoints.h"

#include <string.h>

/* Rounds of gathering from threads that run. Each is a fresh chance, so a few will do. */
enum { MOST_ROUNDS = 16 };

/* What is kept for the next commit's copies, whose fresh pages would cost more than the copying. */
#define KEPT_STAGING (16 * PH_MIB)

struct commit {
    struct ph_persistent *heap;
    enum ph_commit_cause cause;
    size_t slots, chosen_bytes;
    bool is_staged; /* the chosen pages have been copied */
    bool is_done, wants_spill;
};

/* A page of the tables, as it was in the pause. Roots may be set while it waits to be written. */
struct staged_table {
    ph_page page;
    char bytes[PH_PAGE];
};

static void choose_pages(struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    ph_bits_clear(&heap->chosen);
    commit->chosen_bytes = 0;
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        if (ph_page_is_in_use(heap, index)) {
            ph_bits_add(&heap->chosen, index, index + 1);
            commit->chosen_bytes += PH_PAGE;
        }
    }
}

static bool survey(struct ph_stillness *stillness, struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    size_t news = 0;
    if (!ph_tables_are_sound(heap) || !ph_changes_find(stillness, &news))
        return false;
    heap->life.private_bytes = news + (heap->life.is_tracked ? heap->life.private_bytes : 0);
    commit->slots = ph_slot_count(heap->space);
    const bool saved = ph_caches_set_aside(heap) && ph_tables_save(heap);
    if (saved)
        choose_pages(commit);
    ph_caches_put_back(heap);
    return saved;
}

static bool stage_pages(const struct ph_stillness *stillness, struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    if (!ph_area_reserve(&heap->staged.area, commit->chosen_bytes))
        return ph_store_lacks_memory(&heap->store);
    char *copy = heap->staged.area.data;
    PH_FOR_EACH_MEMBER (index, &heap->chosen) {
        const void *bytes = ph_changes_read(stillness, index, copy);
        if (!bytes)
            return false;
        if (bytes != copy)
            memcpy(copy, bytes, PH_PAGE);
        copy += PH_PAGE;
    }
    return commit->is_staged = true;
}

/* Whether the copies show the heap as it was at one instant, although its threads have run. */
static bool nothing_moved(struct ph_stillness *stillness, uint64_t digest) {
    struct ph_persistent *heap = stillness->heap;
    if (digest != ph_caches_digest(heap))
        return false;
    const char *copy = heap->staged.area.data;
    PH_FOR_EACH_MEMBER (index, &heap->chosen) {
        char spare[PH_PAGE];
        const void *bytes = ph_changes_read(stillness, index, spare);
        if (!bytes || memcmp(bytes, copy, PH_PAGE) != 0)
            return false;
        copy += PH_PAGE;
    }
    size_t news = 0;
    return ph_changes_find(stillness, &news) && !news;
}

static bool gather_from_running(struct ph_stillness *stillness, struct commit *commit) {
    struct ph_store *store = &commit->heap->store;
    for (size_t round = 0; round < MOST_ROUNDS; round++) {
        const uint64_t digest = ph_caches_digest(commit->heap);
        if (!survey(stillness, commit) || !stage_pages(stillness, commit))
            return false;
        if (nothing_moved(stillness, digest))
            return true;
    }
    return PH_FAIL(&store->trouble, EBUSY,
                   "other threads keep changing the heap, and cannot be stopped: %s",
                   stillness->refusal ? stillness->refusal : "the helper process was killed");
}

static bool stage_sheets(struct ph_buffer *staged, const struct ph_sheets *sheets) {
    PH_FOR_EACH_MEMBER (index, &sheets->changed)
        if (!ph_buffer_append(staged, &(ph_page){ph_page_in(sheets->stream, index)},
                              sizeof(ph_page)) ||
            !ph_buffer_append(staged, ph_sheet(sheets, index), PH_PAGE))
            return false;
    return true;
}

static bool stage_tables(struct ph_persistent *heap) {
    heap->listed.length = 0;
    if (!stage_sheets(&heap->listed, &heap->tables) || !stage_sheets(&heap->listed, &heap->counts))
        return ph_store_lacks_memory(&heap->store);
    ph_bits_clear(&heap->tables.changed);
    ph_bits_clear(&heap->counts.changed);
    return true;
}

static void unstage_table(struct ph_persistent *heap, ph_page page) {
    struct ph_sheets *sheets =
        ph_stream_of(page) == PH_STREAM_TABLES ? &heap->tables : &heap->counts;
    ph_bits_add(&sheets->changed, ph_index_of(page), ph_index_of(page) + 1);
}

/* `stillness` is NULL if the pages are staged. */
static bool put_pages(const struct ph_stillness *stillness, const struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    const char *copy = heap->staged.area.data;
    char spare[PH_PAGE];
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        const void *bytes = NULL;
        if (ph_bits_has(&heap->chosen, index) && stillness) {
            if (!(bytes = ph_changes_read(stillness, index, spare)))
                return false;
        } else if (ph_bits_has(&heap->chosen, index)) {
            bytes = copy;
            copy += PH_PAGE;
        }
        if (!ph_log_put(&heap->store, ph_page_in(PH_STREAM_DATA, index), bytes))
            return false;
    }
    return !stillness || ph_is_still(stillness) ||
           PH_FAIL(&heap->store.trouble, EBUSY, "a thread did not stay stopped");
}

static bool write_pages(const struct ph_stillness *stillness, const struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    struct ph_store *store = &heap->store;
    const struct staged_table *tables = heap->listed.area.data;
    const size_t count = heap->listed.length / sizeof *tables;
    if (!count && ph_bits_next(&heap->pending, 0) == PH_NO_BIT && !store->session.log_end &&
        !store->session.broken)
        return true;

    /* Growing by one extent at a time would cost a header for each. */
    bool filled = ph_log_begin(store) &&
                  ph_header_reserve(store, PH_STREAM_DATA, commit->slots * PH_UNIT_PAGES) &&
                  put_pages(stillness, commit);
    for (size_t index = 0; filled && index < count; index++)
        filled = ph_log_put_table(store, tables[index].page, tables[index].bytes);
    if (ph_log_end(store, filled, commit->slots))
        return true;
    for (size_t index = 0; index < count; index++)
        unstage_table(heap, tables[index].page);
    return false;
}

bool ph_commit_checkpoint(struct ph_persistent *heap) {
    struct ph_store *store = &heap->store;
    if (ph_has_child_without_lock(heap) || !ph_checkpoint(store))
        return false;
    /* The log is written most quickly over blocks that it has had before. */
    ph_checkpoint_trim_log(store, 2 * ph_log_limit(store->session.state.slots * PH_UNIT) / PH_PAGE);
    return true;
}

static bool is_checkpoint_due(const struct ph_store *store) {
    return ph_checkpoint_is_due((struct ph_log_facts){
        .heap_bytes = store->session.state.slots * PH_UNIT,
        .log_bytes = store->session.log_end * PH_PAGE,
        .index_bytes = store->journal.length,
        .freed_bytes = store->session.discards * PH_PAGE,
    });
}

static bool write_and_tidy(const struct ph_stillness *stillness, struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    struct ph_life *life = &heap->life;
    const uint64_t written_before = heap->store.session.written_bytes;
    commit->is_done = true;
    const bool written = write_pages(stillness, commit);
    if (heap->staged.area.size > KEPT_STAGING)
        ph_area_drop(&heap->staged.area);
    if (!written)
        return false;
    ph_bits_clear(&heap->pending);
    ph_heir_settle(heap);
    life->commits++;
    if (life->has_spent_work)
        life->has_spent_work = !ph_snapshot_cancel_collection(&heap->store);
    if (!life->is_tracked)
        life->wasted_bytes +=
            ph_excess(commit->chosen_bytes, heap->store.session.written_bytes - written_before);

    if (commit->wants_spill || is_checkpoint_due(&heap->store))
        commit->wants_spill &= ph_commit_checkpoint(heap);
    atomic_store_explicit(&heap->is_past_bound,
                          heap->store.session.log_end &&
                              ph_is_past_bound(life->private_bytes, life->settings.budget),
                          memory_order_relaxed);
    return true;
}

static bool is_spill_due(struct ph_stillness *stillness, const struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    struct ph_life *life = &heap->life;
    size_t budget = ph_spill_budget(heap);
    if (heap->number && ph_hooks.pace)
        budget = ph_budget_beside_collector(budget);
    const bool may_be_over = ph_excess(life->private_bytes, life->unspilled_bytes) > budget;
    if (may_be_over || commit->cause == PH_COMMIT_PRESSED)
        ph_spill_measure(stillness);
    /* Half, or a heap just under its budget would be measured by every commit. */
    return !stillness->refusal &&
           (commit->cause == PH_COMMIT_PRESSED ||
            (may_be_over && life->private_bytes - life->unspilled_bytes > budget / 2) ||
            ph_rescans_cost_more(life->wasted_bytes, life->private_bytes));
}

static bool gather(struct ph_stillness *stillness, void *context) {
    struct commit *commit = context;
    struct ph_persistent *heap = commit->heap;
    /* A root may have been set since the caller looked. */
    if (commit->cause != PH_COMMIT_ASKED && ph_roots_forbid_commit(heap))
        return commit->is_done = true;
    if (!stillness->refusal) {
        if (!survey(stillness, commit))
            return false;
        if (!stillness->is_alone && commit->cause != PH_COMMIT_PRESSED &&
            commit->chosen_bytes <= ph_spill_budget(heap))
            stage_pages(stillness, commit); /* or else they are written in the pause */
    }
    if (!ph_is_still(stillness) && !gather_from_running(stillness, commit))
        return false;
    if (heap->life.witness && !heap->life.witness(stillness))
        return false;
    commit->wants_spill = is_spill_due(stillness, commit);
    if (!stage_tables(heap))
        return false;
    if (commit->is_staged)
        return true;
    return write_and_tidy(stillness, commit) && (!commit->wants_spill || ph_spill(stillness, NULL));
}

bool ph_commit(struct ph_persistent *heap, enum ph_commit_cause cause, struct ph_trouble *trouble) {
    struct commit commit = {.heap = heap, .cause = cause};
    if (!ph_heir_claim(heap, cause == PH_COMMIT_ASKED, trouble) ||
        !ph_hold_still(heap, gather, &commit, trouble))
        return false;
    if (commit.is_done)
        return true;
    ph_lock(heap->store.lock);
    if (!ph_store_leave(heap, write_and_tidy(NULL, &commit), trouble))
        return false;
    if (commit.wants_spill)
        ph_hold_still(heap, ph_spill, NULL, trouble);
    return true;
}

void ph_commit_conclude(struct ph_persistent *heap) {
    struct ph_store *store = &heap->store;
    if (ph_store_enter(heap) && store->session.header_is_ours && !store->session.broken) {
        if (ph_commit_checkpoint(heap))
            ph_checkpoint_trim_log(store, 0);
        else if (!store->session.broken)
            ph_header_renew(store);
    }
    ph_unlock(store->lock);
}
