/* The library's options, as the command sees them: the rows of the table in lib/base/options.h. */
#pragma once

#include "lib/base/options.h"

#include <stdbool.h>

struct variable {
    const char *name, *values, *fallback, *meaning;
    bool is_live; /* phalloc_option_set can change it */
};

/* The table ends with a row that has no name. */
extern const struct variable variables[];

/* Returns NULL if a variable takes this value, and otherwise the values that it does take. */
const char *expected_instead(const char *name, const char *value);

/* Returns the options that the environment sets, and silently ignores bad values. */
struct ph_options options_in_force(void);

/* Sets a variable in our environment, and so in that of whatever we run. */
void set_variable(const char *name, const char *value);

/* Has the library's own parser name each PHALLOC_ variable that it would ignore. */
void warn_of_bad_variables(void);

/*
 * Makes each path in the PHALLOC_ variables absolute, so that it means the same file to every
 * process. Exits with the cause if a file cannot be written, or if two variables name the same one.
 */
void resolve_output_paths(void);
