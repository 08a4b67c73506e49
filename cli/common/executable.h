/* Tells from the bytes of an executable, which may be malformed, whether a preload reaches it. */
#pragma once

#include "lib/unwind/cursor.h"

enum executable_kind {
    EXECUTABLE_PLAIN, /* a preload reaches it, as far as can be told */
    EXECUTABLE_FOREIGN,
    EXECUTABLE_STATIC,
    EXECUTABLE_WITH_PHALLOC,
    EXECUTABLE_WITH_MALLOC,
    EXECUTABLE_WITH_SECOND_HEAP, /* an allocator by another name, beside malloc */
    EXECUTABLE_KINDS
};

enum executable_kind executable_kind(struct ph_cursor file);

/* Returns the interpreter on a script's first line, or an empty cursor. */
struct ph_cursor script_interpreter(struct ph_cursor file);
