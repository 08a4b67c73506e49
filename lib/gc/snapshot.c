/*
 * The barrier `snapshot`. One pause finds the roots and clones the process; the deputy marks in
 * that copy and passes its chart back. What was garbage then still is, since nothing can reach it.
 *
 * Three things need more. Memory that a copy shares or lacks is read in the pause. A weak link can
 * be followed at any moment, so its target is kept, for a cycle with another barrier to judge.
 * And finalizers are made due when the chart comes back.
 */
#include "lib/gc/conclude.h"
#include "lib/gc/finalizers.h"
#include "lib/gc/links.h"
#include "lib/gc/uncopied.h"
#include "lib/gc/verify.h"
#include "lib/heap/thread.h"
#include "lib/os/deputy.h"
#include "lib/os/inherit.h"
#include "lib/os/memory.h"
#include "lib/trace/draw.h"
#include "lib/trace/slots.h"

enum {
    MOST_ATTEMPTS = 3,
    /* Each cuts the heap's mapping in three for the moment of the clone. */
    MOST_WITHHELD = 128,
};

/* Copying this much takes about a hundred microseconds. */
#define BYTES_PER_BREATH (256 * PH_KIB)

/* In shared memory. The chart's areas, and then the blocks whose finalizers are due, follow it. */
struct results {
    struct ph_marking marking;
    struct ph_chart chart;
    struct ph_uncopied uncopied;
    bool is_incomplete; /* something uncopied was not read in the pause */
    void **due;
};

static struct ph_space *const space = &ph_ordinary_space;
static struct results *results;
static size_t results_size, attempts;
static struct ph_uncopied uncopied; /* as of the last snapshot */

/* In the copy. */

static char *pass_back(struct ph_area *area, size_t size, char *place) {
    for (size_t at = 0; at < size; at += BYTES_PER_BREATH) {
        memcpy(place + at, (char *)area->data + at, ph_min(size - at, BYTES_PER_BREATH));
        ph_deputy_await_turn();
    }
    *area = (struct ph_area){.data = place, .size = size};
    return place + size;
}

static void pass_results(const struct ph_chart *marked, size_t due) {
    struct ph_chart *chart = &results->chart;
    *chart = *marked;
    char *place = (char *)(results + 1);
    place = pass_back(&chart->entries, chart->slots * sizeof(struct ph_chart_entry), place);
    place = pass_back(&chart->heads, chart->slots * sizeof(struct ph_chart_head), place);
    place = pass_back(&chart->unreached, chart->words * sizeof(uint64_t), place);
    results->due = (void **)place;
    ph_finalizers_list_newest(results->due, due);
    results->marking.chart = chart;
}

static void mark_copy(struct ph_pages *pages) {
    struct ph_marking *marking = &results->marking;
    struct ph_pause *pause = &marking->pause;
    pause->pages = pages;
    marking->failure = ph_uncopied_find(&results->uncopied, pause->roots, space, pages);
    results->is_incomplete = !ph_uncopied_is_within(&results->uncopied, &uncopied);
    if (marking->failure || results->is_incomplete)
        return;
    struct ph_crew crew;
    if (!ph_uncopied_leave_out(&results->uncopied, pause->roots, space))
        pause->doubt = PH_NO_MEMORY;
    if (pause->doubt.reason || !ph_pause_start_marking(pause, &crew, &ph_pause_chart))
        return;
    ph_mark_as_deputy(&crew);
    ph_pause_count_reading(pause, &crew);
    marking->disputed_bytes = ph_verify_compare(&crew);
    marking->spared_links = ph_links_keep_targets(&crew);
    ph_mark_as_deputy(&crew);
    ph_conclude_finalizers(marking, &crew);
    if (ph_pause_is_sure(pause, &crew))
        pass_results(crew.chart, marking->finalizers);
}

/* In the pause. */

static bool is_free(size_t tag) {
    return tag == PH_TAG_RESIDENT || tag == PH_TAG_RELEASED;
}

/* The program is about to allocate there, and would have to copy each page first. */
static void set_free_chunks_inherited(bool inherited) {
    size_t count = 0;
    for (struct ph_slots slots = {0};
         count < MOST_WITHHELD && ph_next_slots(space, is_free, &slots);) {
        const struct ph_slots chunks = {ph_round_up(slots.from, PH_CHUNK_SLOTS),
                                        ph_round_down(slots.to, PH_CHUNK_SLOTS)};
        if (chunks.from >= chunks.to)
            continue;
        ph_set_inherited(ph_addresses_of(space, chunks), inherited);
        count++;
    }
}

static bool map_results(void) {
    results_size = ph_round_up(
        sizeof *results +
            ph_slot_count(space) * (sizeof(struct ph_chart_entry) + sizeof(struct ph_chart_head)) +
            ph_chart_most_words(space) * sizeof(uint64_t) + ph_finalizers_count() * sizeof(void *),
        ph_page_size());
    results = ph_map_shared(results_size);
    return results;
}

static void take_snapshot(struct ph_pause *pause) {
    struct ph_marking *marking = (struct ph_marking *)pause;
    if (pause->roots->handles_faults) {
        /* Its handler may have asked to hear of each clone, and is stopped. */
        marking->failure = "the program has a userfaultfd of its own";
        return;
    }
    if (!ph_verify_mark(pause))
        return;
    pause->doubt.cause = PH_DOUBT_ROOTS;
    pause->doubt.reason = ph_uncopied_read(&uncopied, pause->roots, space, pause->pages);
    if (pause->doubt.reason)
        return;
    if (map_results()) {
        results->marking = *marking;
        set_free_chunks_inherited(false);
        const bool has_started = ph_deputy_start(PH_DEPUTY_COPY, mark_copy);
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
        if (attempts < MOST_ATTEMPTS)
            marking->next = PH_STEP_PAUSE;
        else
            ph_marking_fail(marking, "the memory that a copy lacks keeps changing");
        return;
    }
    const struct ph_doubt doubt = results->marking.pause.doubt;
    if (doubt.reason && doubt.cause == PH_DOUBT_MEMORY) {
        ph_marking_fail(marking, "the copy has no memory for its tables");
        return;
    }
    *marking = results->marking;
    marking->next = PH_STEP_NONE;
    if (!marking->chart)
        return;
    marking->finalizers = ph_finalizers_make_due(results->due, marking->finalizers);
    ph_links_forget_dead(marking->chart);
}

static void step(struct ph_marking *marking) {
    if (marking->next == PH_STEP_RECEIVE) {
        receive(marking);
        return;
    }
    /* Their shared memory would be taken for roots. */
    ph_deputy_dismiss();
    ph_snapshot_discard();
    attempts++;
    ph_pause_run(&marking->pause);
    marking->next = PH_STEP_RECEIVE;
}

static void start(struct ph_marking *marking) {
    attempts = 0;
    marking->pause.act = take_snapshot;
    marking->next = PH_STEP_PAUSE;
}

const struct ph_barrier_steps ph_snapshot = {start, step};
