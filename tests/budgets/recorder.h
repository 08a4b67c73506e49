/*
 * Sees every load, store and atomic operation of code that was compiled with -fsanitize=thread, by
 * standing in for that sanitizer's library. Threads must take turns while it records.
 *
 * A cache line is SHARED if one thread writes it and another reads or writes it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RECORDER_THREADS = 4 };

/* From now on, notes what this thread touches. Each thread gives a number of its own. */
void recorder_start(unsigned thread);
void recorder_stop(void);

/* For a store that the compiler has not instrumented. */
void recorder_note_write(const void *address);

struct line {
    uintptr_t address;
    uint32_t users, writers; /* a bit for each thread */
    uint32_t writes[RECORDER_THREADS];
    const void *last_writer; /* a code address */
};

/* Returns the next shared line. NULL starts the walk, and ends it. */
const struct line *recorder_next_shared(const struct line *previous);

/* Counts the writes to a shared line by all threads but the one that writes it most; at least 1. */
size_t recorder_contested_writes(const struct line *line);

/* Whether two threads have written the line that has this address. */
bool recorder_has_two_writers(const void *address);
