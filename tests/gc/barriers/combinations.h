/*
 * Every form of pointer, in every place, under the barrier that the environment names. Each place
 * is one probe, and each of its cycles has baits in all the forms at once.
 */
#pragma once

#include "tests/gc/roots/places.h"

/* A place is tried in several holders, which are written at different moments of a cycle. */
enum { FORMS = 30, PLACE_HOLDERS = 4 };

/* A pointer in one form. A place that takes bytes gets `bytes`, and any other `word`. */
struct contents {
    uintptr_t words[FORMS];
    char bytes[FORMS][2 * sizeof(uintptr_t)]; /* each word again, perhaps unaligned */
};

enum { CONTENTS_SIZE = sizeof((struct contents){0}.bytes) };

/* Returns a new holder. It is called with each index below PLACE_HOLDERS. */
typedef void *holder_maker(size_t index);
#define MAKER(name) static void *name(__attribute__((unused)) size_t index)

/* Replaces all that the holder has, and keeps no other copy. */
typedef void holder_writer(void *holder, const struct contents *contents);

void try_every_form(holder_maker *make, holder_writer *store);

#define PLACE(name, make, store)     \
    PROBE(every_form_##name) {       \
        try_every_form(make, store); \
    }
