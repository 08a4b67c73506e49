/* Tells from the bytes of an executable, which may be malformed, whether a preload reaches it. */
#pragma once

#include "lib/unwind/cursor.h"

enum executable_kind {
    EXECUTABLE_PLAIN, /* or nothing that we know */
    EXECUTABLE_FOREIGN,
    EXECUTABLE_STATIC,
    EXECUTABLE_WITH_PHALLOC,
    EXECUTABLE_WITH_MALLOC,
    EXECUTABLE_WITH_SECOND_HEAP, /* an allocator by another name, beside malloc */
    EXECUTABLE_KINDS
};

enum executable_kind executable_kind(struct ph_cursor file);

/* The interpreter on a script's first line; of no length if there is none. */
struct ph_cursor script_interpreter(struct ph_cursor file);
