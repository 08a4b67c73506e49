#include "tests/gc/barriers/combinations.h"

#include "lib/os/vm/mangling.h"
#include "tests/gc/barriers/disruptions.h"

#include <stdio.h>

/* A form is one choice from each of these three. */
enum target { START, INTERIOR, PAST_THE_END, BEFORE_THE_START, LOW_TAG, TARGETS };
enum top_bits { UNTAGGED, HIGH_TAG, TOP_BITS };
enum encoding { ALIGNED, UNALIGNED, MANGLED, ENCODINGS };
_Static_assert(FORMS == TARGETS * TOP_BITS * ENCODINGS, "each combination is one form");

struct form {
    enum target target;
    enum top_bits top_bits;
    enum encoding encoding;
};

enum {
    ROUNDS = 2,
    MAX_ROUNDS = 40,
    /* Later ones grow longer, or a cycle would take thousands where system calls are slow. */
    SHORT_STEPS = 60,
    CONTROLS = 8,
    /* No bait that takes a control's memory over is long enough to pass for it. */
    CONTROL_SIZE = 3 * BAIT_SIZE,
    SHORT_BAIT_SIZE = 24,
};

/* Marking this much takes the marker process many steps. */
#define LIVE_BYTES (4 * MIB)

static holder_writer *write_holder;
static void *holders[PLACE_HOLDERS];
static struct bait baits[PLACE_HOLDERS][FORMS];

static struct form form_of(size_t number) {
    return (struct form){number % TARGETS, number / TARGETS % TOP_BITS,
                         number / TARGETS / TOP_BITS};
}

static uintptr_t word_in_form(struct form form, uintptr_t block, size_t size) {
    const uintptr_t targets[] = {[START] = block,
                                 [INTERIOR] = block + size / 2,
                                 [PAST_THE_END] = block + size,
                                 [BEFORE_THE_START] = block - (size < 40 ? 8 : 16),
                                 [LOW_TAG] = block | 15};
    /* Every bit that no address has. */
    const uintptr_t tag = UINTPTR_MAX << ((uintptr_t)&form >> 47 ? 48 : 47);
    const uintptr_t word = targets[form.target] | (form.top_bits == HIGH_TAG ? tag : 0);
    return form.encoding == MANGLED ? ph_mangle(ph_mangling(), word) : word;
}

/* What hide_in_contents fills in, which is wiped once the holder has it. */
static struct {
    struct contents contents;
    size_t number, size, position;
} next;

static void hide_in_contents(void *block) {
    const uintptr_t word = word_in_form(form_of(next.number), (uintptr_t)block, next.size);
    next.contents.words[next.number] = word;
    memcpy(next.contents.bytes[next.number] + next.position, &word, sizeof word);
}

/* The holder's earlier baits become garbage. */
static void fill_holder(size_t index) {
    for (size_t number = 0; number < FORMS; number++) {
        next.number = number;
        next.size = (number + index) % 2 ? BAIT_SIZE : SHORT_BAIT_SIZE;
        next.position = form_of(number).encoding == UNALIGNED ? 1 + (number + index) % 7 : 0;
        baits[index][number] = lay_bait(next.size, hide_in_contents);
    }
    write_holder(holders[index], &next.contents);
    explicit_bzero(&next, sizeof next);
    scrub();
}

static void check_all_are_kept(void) {
    size_t lost = 0;
    for (size_t index = 0; index < PLACE_HOLDERS; index++) {
        for (size_t number = 0; number < FORMS; number++) {
            if (is_intact(baits[index][number]))
                continue;
            const struct form form = form_of(number);
            (void)fprintf(stderr, "holder %zu lost target %d, top bits %d, encoding %d\n", index,
                          form.target, form.top_bits, form.encoding);
            lost++;
        }
    }
    CHECK_EQUAL(lost, 0);
}

/*
 * The first holder is written before every step, and so just before the last pause. The next ones
 * are written ever more rarely, so that the marker process finds them dirty. The last stays clean.
 */
static void run_cycle_in_steps(void) {
    begin_cycle();
    phalloc_gc_hold();
    const uint64_t before = cycles_done();
    for (size_t step = 0; cycles_done() == before; step++) {
        for (size_t index = 0, period = 1; index < PLACE_HOLDERS - 1; index++, period *= 5)
            if (step % period == 0)
                fill_holder(index);
        const uint64_t nanoseconds = step < SHORT_STEPS ? 1 : step * 200000;
        CHECK(phalloc_gc_work(nanoseconds) || cycles_done() != before);
    }
    phalloc_gc_release();
    finish_cycle();
}

/* Baits with no pointer at all show that the same cycle does reclaim. */
static void run_round(void) {
    struct bait controls[CONTROLS];
    for (size_t index = 0; index < CONTROLS; index++)
        controls[index] = lay_bait(CONTROL_SIZE, hide_nowhere);
    for (size_t index = 0; index < PLACE_HOLDERS; index++)
        fill_holder(index);
    if (has_setting("PHALLOC_GC_BARRIER", "none"))
        collect_by_pace();
    else
        run_cycle_in_steps();
    check_all_are_kept();
    size_t survivors = 0;
    for (size_t index = 0; index < CONTROLS; index++)
        survivors += is_intact(controls[index]);
    CHECK_AT_MOST(survivors, CONTROLS / 2);
}

/* So nothing but its place kept a form alive. A stale word may still hold the odd bait. */
static void check_all_die_with_their_pointers(void) {
    for (size_t index = 0; index < PLACE_HOLDERS; index++)
        write_holder(holders[index], &next.contents);
    collect();
    for (size_t number = 0; number < FORMS; number++) {
        size_t survivors = 0;
        for (size_t index = 0; index < PLACE_HOLDERS; index++)
            survivors += is_intact(baits[index][number]);
        CHECK_AT_MOST(survivors, PLACE_HOLDERS / 2);
    }
}

void try_every_form(holder_maker *make, holder_writer *store) {
    CHECK(getenv("PHALLOC_GC_BARRIER"));
    write_holder = store;
    for (size_t index = 0; index < PLACE_HOLDERS; index++)
        holders[index] = make(index);
    keep_alive(LIVE_BYTES);
    for (int round = 0; round < ROUNDS || (expects_minor_cycles() && !counter("gc.minor_cycles"));
         round++) {
        CHECK(round < MAX_ROUNDS);
        run_round();
    }
    collect();
    check_all_are_kept();
    check_all_die_with_their_pointers();
    CHECK_EQUAL(cycles_as_asked(), counter("gc.cycles"));
    CHECK_EQUAL(counter("gc.barrier_failures"), 0);
}
