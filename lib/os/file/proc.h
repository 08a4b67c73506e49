/* Reads the text files of /proc, with no allocation and whatever their size. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Not /proc/self, which is mostly empty once the first thread has ended. */
#define PH_PROC "/proc/thread-self/"

/* What is left of a line. It has no newline, and is not terminated. */
struct ph_line {
    const char *at, *end;
};

/* Each of these moves past what it reads, or returns false and stays. */
bool ph_line_consume(struct ph_line *line, const char *text);
/* After any spaces. `base` is 10 or 16. */
bool ph_line_number(struct ph_line *line, unsigned base, uint64_t *value);
/* Moves past the first occurrence of `text`. */
bool ph_line_seek(struct ph_line *line, const char *text);

void ph_line_skip_spaces(struct ph_line *line);

static inline bool ph_line_starts(struct ph_line line, const char *text) {
    return ph_line_consume(&line, text);
}

/* Longer lines are cut to this. It leaves room for the longest path. */
enum { PH_MAX_LINE_LENGTH = 8192 };

/* False stops the reading, as a failure. */
typedef bool ph_line_visitor(void *context, struct ph_line line);

/* Writes a descriptor or id as /proc names it, with a terminator. Returns where that is. */
char *ph_proc_put_number(char *to, int number);

/* A descriptor, or minus the error number. `directory` may be AT_FDCWD. */
int ph_proc_open(int directory, const char *path);
/* Does nothing to a negative number. */
void ph_close(int descriptor);

/* Whether `visit` saw and accepted every line. Closes the descriptor, which may be negative. */
bool ph_proc_lines(int descriptor, ph_line_visitor *visit, void *context);

/* Shows `visit` each name in an open directory, likewise. The names are terminated. */
bool ph_proc_names(int directory, ph_line_visitor *visit, void *context);
