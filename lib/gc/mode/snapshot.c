/*
 * The barrier `snapshot`. One pause finds the roots and clones the process. The clone is the marker
 * process: it marks its copy of the heap, and passes the mark table back through shared memory.
 * What was garbage at the pause still is, since nothing can reach it.
 *
 * Three things need more care. Memory that the clone shares or lacks is read in the pause
 * (uncopied.h). The program can follow a weak link at any moment (lib/gc/weak/copy.c). Finalizers
 * become due only when the table comes back.
 */
#include "lib/base/options.h"
#include "lib/gc/mode/marking.h"
#include "lib/gc/mode/uncopied.h"
#include "lib/heap/thread/thread.h"
#include "lib/mark/ranges.h"
#include "lib/mark/table_sync.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/vm/inherit.h"
#include "policies/gc/weak.h"

enum {
    /* The first clone may only discover the uncopied mappings, which may then change once more. */
    MAX_ATTEMPTS = 3,
    /* Each range that is withheld from the clone splits the heap's mapping in three meanwhile. */
    MAX_WITHHELD = 128,
};

/* Copying this much takes about a hundred microseconds. */
#define BYTES_PER_YIELD (256 * PH_KIB)
/* So does unmapping this much in small pages. */
#define BYTES_PER_DROP (2 * PH_CHUNK_SIZE)

/* The memory for weak processing follows this header, and then the table's arrays. */
struct results {
    struct ph_marking marking;
    struct ph_mark_table table;
    struct ph_uncopied uncopied;
    bool is_incomplete; /* the pause did not read some uncopied mapping */
    size_t weak_size;
};

static struct ph_space *const space = &ph_primary_space;

static struct {
    struct results *results; /* in memory that the clone shares, or NULL */
    size_t results_size;
    size_t attempts;             /* in the marking that is under way */
    struct ph_uncopied uncopied; /* as the last clone found them */
    size_t sparing_snapshots;    /* in a row */
} state;

/* In the clone. */

/* Moves the first `size` bytes of an array to `to`, and returns the end of the copy. */
static char *move_array(struct ph_metadata_mapping *array, size_t size, char *to) {
    for (size_t at = 0; at < size; at += BYTES_PER_YIELD) {
        memcpy(to + at, (char *)array->data + at, ph_min(size - at, BYTES_PER_YIELD));
        ph_marker_process_yield();
    }
    *array = (struct ph_metadata_mapping){.data = to, .size = size};
    return to + size;
}

static void pass_back(struct results *results, const struct ph_mark_table *marked) {
    struct ph_mark_table *table = &results->table;
    *table = *marked;
    char *next = (char *)(results + 1) + results->weak_size;
    next = move_array(&table->entries, table->slices * sizeof(struct ph_mark_entry), next);
    next = move_array(&table->heads, table->slices * sizeof(struct ph_mark_head), next);
    move_array(&table->unreached, table->words * sizeof(uint64_t), next);
    results->marking.table = table;
}

/* The clone's exit would take milliseconds for this, and yield its processor to nobody. */
static void drop_heap(void) {
    for (struct ph_slice_range slices = {0}; ph_next_slice_range(space, ph_is_mapped, &slices);) {
        const struct ph_range range = ph_addresses_of(space, slices);
        for (uintptr_t from = range.from, to; from < range.to; from = to) {
            to = ph_min(ph_round_down(from, BYTES_PER_DROP) + BYTES_PER_DROP, range.to);
            ph_release_pages((void *)from, to - from);
            ph_marker_process_yield();
        }
    }
}

static void mark_in_clone(void *context) {
    struct results *results = context;
    struct ph_marking *marking = &results->marking;
    struct ph_mark_pause *pause = &marking->pause;
    struct ph_page_reader pages;
    ph_page_reader_open(&pages);
    pause->pages = &pages;
    marking->barrier_failure = ph_uncopied_find(&results->uncopied, pause->roots, space, &pages);
    results->is_incomplete = !ph_uncopied_is_within(&results->uncopied, &state.uncopied);
    if (marking->barrier_failure || results->is_incomplete)
        return;
    struct ph_marker marker;
    if (!ph_uncopied_exclude(&results->uncopied, pause->roots, space))
        pause->skip = PH_SKIP_FOR_MEMORY;
    if (pause->skip.reason || !ph_mark_begin_from_scratch(pause, &marker, &ph_main_mark_table))
        return;
    ph_weak_mark(&marker, PH_WITHIN_BUDGET);
    ph_mark_pause_count_bytes(pause, &marker);
    ph_verify_compare(marking, &marker);
    if (ph_weak_copy_process(pause, &marker, &marking->weak))
        pass_back(results, marker.table);
    drop_heap();
}

/* In the pause. */

static bool is_free(size_t tag) {
    return tag == PH_TAG_RESIDENT || tag == PH_TAG_RELEASED;
}

/* Free chunks are withheld from the clone, or the program would copy each page that it reuses. */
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
    const size_t table_size =
        ph_slice_count(space) * (sizeof(struct ph_mark_entry) + sizeof(struct ph_mark_head)) +
        ph_mark_table_max_words(space) * sizeof(uint64_t);
    const size_t weak_size = ph_weak_copy_size();
    state.results_size =
        ph_round_up(sizeof *state.results + weak_size + table_size, ph_page_size());
    state.results = ph_map_shared(state.results_size);
    if (state.results) {
        state.results->weak_size = weak_size;
        ph_weak_copy_open(state.results + 1);
    }
    return state.results;
}

static void clone_in_pause(struct ph_mark_pause *pause) {
    struct ph_marking *marking = ph_marking_of(pause);
    if (ph_roots_have_userfaultfd(pause->roots)) {
        /* A clone may wait for the thread that serves the userfaultfd, and that is stopped. */
        marking->barrier_failure = "the program has a userfaultfd of its own";
        return;
    }
    if (!ph_weak_enter_pause(pause) || !ph_stacks_withhold_roots(pause) || !ph_verify_mark(marking))
        return;
    /* An owned stack that the clone lacks must be found and read, even if it is no root. */
    if (!ph_stacks_subtract_from(&pause->roots->excluded)) {
        pause->skip = PH_SKIP_FOR_MEMORY;
        return;
    }
    const char *unreadable = ph_uncopied_read(&state.uncopied, pause->roots, space, pause->pages);
    pause->skip = (struct ph_skip){PH_SKIP_ROOTS, unreadable};
    if (pause->skip.reason)
        return;
    if (map_results()) {
        state.results->marking = *marking;
        set_free_chunks_inherited(false);
        const bool has_started =
            ph_marker_process_start(PH_MARKER_COPIES_MEMORY, mark_in_clone, state.results);
        set_free_chunks_inherited(true);
        if (has_started)
            return;
    }
    marking->barrier_failure = "the process cannot be cloned";
}

/* The state machine. */

void ph_snapshot_discard(void) {
    ph_weak_copy_close();
    if (state.results)
        ph_unmap(state.results, state.results_size);
    state.results = NULL;
}

static void take_snapshot(struct ph_marking *marking) {
    /* The shared memory of an earlier attempt would be taken for a root. */
    ph_marker_process_stop();
    ph_snapshot_discard();
    state.attempts++;
    ph_mark_pause_run(&marking->pause);
    marking->next = PH_STEP_AWAIT_MARKER;
}

static void receive(struct ph_marking *marking) {
    const struct results *results = state.results;
    state.uncopied = results->uncopied;
    if (results->is_incomplete && !results->marking.barrier_failure) {
        if (state.attempts < MAX_ATTEMPTS)
            marking->next = PH_STEP_PAUSE;
        else
            marking->barrier_failure = "the memory that a copy lacks keeps changing";
        return;
    }
    const struct ph_skip skip = results->marking.pause.skip;
    if (skip.reason && skip.cause == PH_SKIP_MEMORY) {
        marking->barrier_failure = "the copy has no memory for its tables";
        return;
    }
    *marking = results->marking;
    marking->next = PH_STEP_NONE;
    if (!marking->table || ph_is_survey(marking->pause.traced_kinds))
        return;
    ph_weak_copy_commit(&marking->weak);
    state.sparing_snapshots = marking->weak.has_spared ? state.sparing_snapshots + 1 : 0;
    marking->spared_links = ph_spared_too_much(marking->weak.spared_bytes,
                                               marking->pause.used_bytes, state.sparing_snapshots);
    if (marking->spared_links)
        state.sparing_snapshots = 0;
}

static void step(struct ph_marking *marking) {
    if (marking->next == PH_STEP_PAUSE)
        take_snapshot(marking);
    else
        receive(marking);
}

void ph_snapshot_start(struct ph_marking *marking) {
    state.attempts = 0;
    ph_weak_begin(false);
    ph_evacuation_note_snapshot(marking->pause.traced_kinds);
    marking->pause.on_roots_found = clone_in_pause;
    marking->step = step;
    marking->next = PH_STEP_PAUSE;
}

/* After the sweep. */

static bool is_all_mapped(struct ph_slice_range slices) {
    while (slices.from < slices.to && ph_is_mapped(ph_tag(space, slices.from)))
        slices.from++;
    return slices.from == slices.to;
}

/*
 * Collapses each chunk whose pages are all resident and private: filling in blank pages, or copying
 * those shared with a forked relative, would cost memory. A collapse changes no byte, so it is safe
 * while the program runs.
 */
static void recollapse(void *context) {
    (void)context;
    const struct ph_pagemap pagemap = ph_pagemap_open();
    if (!ph_may_collapse())
        return;
    for (size_t slice = 0; slice < ph_slice_count(space); slice += PH_CHUNK_SLICES) {
        const struct ph_slice_range slices = {slice, slice + PH_CHUNK_SLICES};
        const struct ph_range chunk = ph_addresses_of(space, slices);
        if (is_all_mapped(slices) && ph_pages_are_exclusive(&pagemap, chunk))
            ph_collapse(chunk);
        ph_marker_process_yield();
    }
}

bool ph_recollapse_start(void) {
    return ph_options.huge_pages != PH_HUGE_PAGES_NEVER &&
           ph_marker_process_start(PH_MARKER_SHARES_MEMORY, recollapse, NULL);
}
