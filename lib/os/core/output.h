/*
 * Formatted output that is safe inside the allocator. It uses neither malloc nor stdio, takes no
 * lock, is not a cancellation point, raises no SIGPIPE, keeps errno and needs under 2 KiB of stack.
 *
 * Formats are a subset of printf's: %s, %c, %d, %u, %x, %p and %%, with the flags - and 0, a
 * width, .* on %s, and the lengths l and z.
 */
#pragma once

#include <stddef.h>

#define PH_PRINTF(position) __attribute__((format(printf, (position), (position) + 1)))

/* Room for a whole diagnostic: lines written in one call do not mix with other threads' lines. */
enum { PH_OUTPUT_BUFFER = 1024 };

/* Set `descriptor` and zero the rest. With -1, it builds a string, which must fit in `buffer`. */
struct ph_output {
    int descriptor;
    int error; /* from the first write that failed; nothing is written after it */
    size_t length;
    char buffer[PH_OUTPUT_BUFFER];
};

PH_PRINTF(2) void ph_print(struct ph_output *output, const char *format, ...);

/* Returns a string in the result's `buffer`, where it must fit. Tasks (task.h) may call this. */
PH_PRINTF(1) struct ph_output ph_format(const char *format, ...);

/* Prints untrusted text with control characters escaped. After `limit` bytes it ends with "...". */
void ph_print_escaped(struct ph_output *output, const char *text, size_t length, size_t limit);

/* Writes the buffer. Returns 0 if all output so far was written, or an errno value. */
int ph_flush(struct ph_output *output);

/* Prints one line on standard error, after "phalloc: ". The format has no newline. */
PH_PRINTF(1) __attribute__((cold)) void ph_warn(const char *format, ...);
/* Prints a line as ph_warn does, then aborts. */
PH_PRINTF(1) __attribute__((cold)) _Noreturn void ph_fatal(const char *format, ...);

/* Prints a line like ph_warn's in pieces, to any descriptor: begin, ph_print, end. */
void ph_warning_begin(struct ph_output *line, int descriptor);
void ph_warning_end(struct ph_output *line);
