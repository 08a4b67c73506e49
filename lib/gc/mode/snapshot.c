/*
 * The barrier `snapshot`. One pause finds the roots and clones the process; the deputy marks in
 * that copy and passes its chart back. What was garbage then still is, since nothing can reach it.
 *
 * Three things need more. Memory that a copy shares or lacks is read in the pause. A weak link can
 * be followed at any moment, so its target is kept, for a cycle with another barrier to judge.
 * And finalizers are made due when the chart comes back.
 */
#include "lib/gc/mode/uncopied.h"
#include "lib/gc/mode/verify.h"
#include "lib/gc/weak/finalizers.h"
#include "lib/gc/weak/links.h"
#include "lib/gc/weak/weak.h"
#include "lib/heap/thread/thread.h"
#include "lib/mark/ranges.h"
#include "lib/mark/table_sync.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/vm/inherit.h"

enum {
    MAX_ATTEMPTS = 3,
    /* Each cuts the heap's mapping in three for the moment of the clone. */
    MAX_WITHHELD = 128,
};

/* Copying this much takes about a hundred microseconds. */
#define BYTES_PER_BREATH (256 * PH_KIB)

/* In shared memory. The chart's areas, and then the blocks whose finalizers are due, follow it. */
struct results {
    struct ph_marking marking;
    struct ph_mark_table table;
    struct ph_uncopied uncopied;
    bool is_incomplete; /* something uncopied was not read in the pause */
    void **due;
};

static struct ph_space *const space = &ph_ordinary_space;
static struct results *results;
static size_t results_size, attempts;
static struct ph_uncopied uncopied; /* as of the last snapshot */

/* In the copy. */

static char *pass_back(struct ph_metadata_mapping *area, size_t size, char *place) {
    for (size_t at = 0; at < size; at += BYTES_PER_BREATH) {
        memcpy(place + at, (char *)area->data + at, ph_min(size - at, BYTES_PER_BREATH));
        ph_marker_process_yield();
    }
    *area = (struct ph_metadata_mapping){.data = place, .size = size};
    return place + size;
}

static void pass_results(const struct ph_mark_table *marked, size_t due) {
    struct ph_mark_table *table = &results->table;
    *table = *marked;
    char *place = (char *)(results + 1);
    place = pass_back(&table->entries, table->slices * sizeof(struct ph_mark_entry), place);
    place = pass_back(&table->heads, table->slices * sizeof(struct ph_mark_head), place);
    place = pass_back(&table->unreached, table->words * sizeof(uint64_t), place);
    results->due = (void **)place;
    ph_finalizers_list_newest(results->due, due);
    results->marking.table = table;
}

static void mark_copy(void *context) {
    (void)context;
    struct ph_page_reader reader, *const pages = &reader;
    ph_page_reader_open(pages);
    struct ph_marking *marking = &results->marking;
    struct ph_mark_pause *pause = &marking->pause;
    pause->pages = pages;
    marking->failure = ph_uncopied_find(&results->uncopied, pause->roots, space, pages);
    results->is_incomplete = !ph_uncopied_is_within(&results->uncopied, &uncopied);
    if (marking->failure || results->is_incomplete)
        return;
    struct ph_marker marker;
    if (!ph_uncopied_leave_out(&results->uncopied, pause->roots, space))
        pause->skip = PH_SKIP_FOR_MEMORY;
    if (pause->skip.reason || !ph_mark_from_scratch(pause, &marker, &ph_main_mark_table))
        return;
    ph_mark_in_marker_process(&marker);
    ph_mark_pause_count_bytes(pause, &marker);
    marking->disputed_bytes = ph_verify_compare(&marker);
    marking->spared_links = ph_links_keep_targets(&marker);
    ph_mark_in_marker_process(&marker);
    ph_weak_process_finalizers(marking, &marker);
    if (ph_mark_pause_is_valid(pause, &marker))
        pass_results(marker.table, marking->finalizers);
}

/* In the pause. */

static bool is_free(size_t tag) {
    return tag == PH_TAG_RESIDENT || tag == PH_TAG_RELEASED;
}

/* The program is about to allocate there, and would have to copy each page first. */
static void set_free_chunks_inherited(bool inherited) {
    size_t count = 0;
    for (struct ph_slice_range slices = {0};
         count < MAX_WITHHELD && ph_next_slice_range(space, is_free, &slices);) {
        const struct ph_slice_range chunks = {ph_round_up(slices.from, PH_CHUNK_SLICES),
                                              ph_round_down(slices.to, PH_CHUNK_SLICES)};
        if (chunks.from >= chunks.to)
            continue;
        ph_set_inherited(ph_addresses_of(space, chunks), inherited);
        count++;
    }
}

static bool map_results(void) {
    results_size = ph_round_up(
        sizeof *results +
            ph_slice_count(space) * (sizeof(struct ph_mark_entry) + sizeof(struct ph_mark_head)) +
            ph_mark_table_max_words(space) * sizeof(uint64_t) +
            ph_finalizers_count() * sizeof(void *),
        ph_page_size());
    results = ph_map_shared(results_size);
    return results;
}

static void take_snapshot(struct ph_mark_pause *pause) {
    struct ph_marking *marking = (struct ph_marking *)pause;
    if (pause->roots->handles_faults) {
        /* Its handler may have asked to hear of each clone, and is stopped. */
        marking->failure = "the program has a userfaultfd of its own";
        return;
    }
    if (!ph_verify_mark(pause))
        return;
    pause->skip.cause = PH_SKIP_ROOTS;
    pause->skip.reason = ph_uncopied_read(&uncopied, pause->roots, space, pause->pages);
    if (pause->skip.reason)
        return;
    if (map_results()) {
        results->marking = *marking;
        set_free_chunks_inherited(false);
        const bool has_started = ph_marker_process_start(PH_MARKER_COPIES_MEMORY, mark_copy, NULL);
        set_free_chunks_inherited(true);
        if (has_started)
            return;
    }
    marking->failure = "the process cannot be cloned";
}

/* The steps. */

void ph_snapshot_discard(void) {
    if (results)
        ph_unmap(results, results_size);
    results = NULL;
}

static void receive(struct ph_marking *marking) {
    uncopied = results->uncopied;
    if (results->is_incomplete && !results->marking.failure) {
        if (attempts < MAX_ATTEMPTS)
            marking->next = PH_STEP_PAUSE;
        else
            ph_marking_fail(marking, "the memory that a copy lacks keeps changing");
        return;
    }
    const struct ph_skip skip = results->marking.pause.skip;
    if (skip.reason && skip.cause == PH_SKIP_MEMORY) {
        ph_marking_fail(marking, "the copy has no memory for its tables");
        return;
    }
    *marking = results->marking;
    marking->next = PH_STEP_NONE;
    if (!marking->table)
        return;
    marking->finalizers = ph_finalizers_make_due(results->due, marking->finalizers);
    ph_links_forget_dead(marking->table);
}

static void step(struct ph_marking *marking) {
    if (marking->next == PH_STEP_RECEIVE) {
        receive(marking);
        return;
    }
    /* Their shared memory would be taken for roots. */
    ph_marker_process_stop();
    ph_snapshot_discard();
    attempts++;
    ph_mark_pause_run(&marking->pause);
    marking->next = PH_STEP_RECEIVE;
}

static void start(struct ph_marking *marking) {
    attempts = 0;
    marking->pause.act = take_snapshot;
    marking->next = PH_STEP_PAUSE;
}

const struct ph_mode ph_snapshot_mode = {start, step};
