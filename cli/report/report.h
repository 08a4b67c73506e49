/* What `phalloc report` reads, and the parts of its page. The page goes to standard output. */
#pragma once

#include "cli/common/print.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Appends a zeroed element. An array's capacity is its count, rounded up to a power of two. */
static inline void *lengthened(void *array, size_t count, size_t size) {
    if ((count & (count - 1)) == 0)
        array = need(reallocarray(array, count ? 2 * count : 1, size));
    memset((char *)array + count * size, 0, size);
    return array;
}

/* Lengthens an array by one zeroed element, and gives its address. */
#define PUSH(array, count) \
    ((array) = lengthened(array, count, sizeof *(array)), &(array)[(count)++])

/* Statistics: log.c. */

enum series { RESIDENT, ALLOCATED, RETAINED, LOCALITY, SERIES_COUNT };

struct moment {
    double time;
    double values[SERIES_COUNT]; /* NAN if unknown */
};

/* The reports of one process. */
struct history {
    long pid;
    char *program;
    struct moment *moments;
    size_t count;
    double peak;              /* resident */
    double allocated_at_peak; /* the highest, if several reports have that peak */
    char *at_peak, *latest;   /* the text of the report at the peak, and of the last */
};

struct log {
    struct history *histories;
    size_t count;
    size_t last_writer;
};

/* Adds one report of statistics. Returns false if the text is not one. */
bool log_add(struct log *log, const char *text);

/* Returns the process with this id, or for 0 the largest of the latest run; or NULL. */
const struct history *log_choose(const struct log *log, long pid);

/* Returns an object's numeric member, or 0 if there is none. */
double number_at(const json_t *object, const char *name);

/* Profiles: profile.c. */

enum measure { AT_PEAK, IN_USE, EVER, MEASURE_COUNT };

/* More than any real stack has, with its inlined calls. */
enum { MAX_FRAMES = 256 };

struct stack {
    double bytes[MEASURE_COUNT], blocks[MEASURE_COUNT];
    const char **frames; /* innermost first */
    size_t depth;
};

struct profile {
    struct stack *stacks;
    size_t count;
    uint64_t period;
    char **names; /* what the frames point to */
    size_t name_count;
};

/* Reads decompressed bytes. Returns false if they are not a whole heap profile. */
bool profile_read(struct profile *profile, const void *bytes, size_t size);
void profile_free(struct profile *profile);

/* Files: input.c. */

struct inputs {
    struct log statistics;
    struct profile profile;
    const char *profile_path; /* NULL if there is none */
};

/* Adds a file of either kind, or exits with the reason why it cannot. */
void read_input(struct inputs *inputs, const char *path);

/* The page: html.c, chart.c, statistics.c and sites.c. */

/* Prints any bytes, escaped for HTML. */
void print_text(const char *text);
void print_head(const char *title);

/* These print one cell of a table, aligned as a number. */
void print_size_cell(double bytes);
void print_count_cell(double count);
/* Prints a part of a bar, in one of the page's colours, as wide as a share of its cell. */
void print_bar(const char *colour, double share);
/* Prints a legend from pairs of a colour and a label, which end with NULL. */
void print_legend(const char *const *entries);

void print_charts(const struct history *history);
void print_history(const struct history *history);
/* These two reorder their arguments' arrays. */
void print_processes(struct log *log);
void print_sites(struct profile *profile, size_t depth);
