/*
 * The path of a file that is named at start-up and written later. A relative path starts from the
 * directory at start-up, and ~/ from the home directory; %p is the id of the process that writes,
 * and %% is a percent sign.
 */
#pragma once

#include "lib/base/text.h"

#include <limits.h>

struct ph_path {
    int error;               /* why the path cannot be used, or 0 */
    size_t directory_length; /* of the start of `name`, which is never expanded */
    char pattern[PATH_MAX];
    char name[PATH_MAX];
};

/* Copies the pattern, which is not empty, and notes where it starts from. `home` may be NULL. */
void ph_path_prepare(struct ph_path *path, struct ph_text pattern, const char *home);

/* Fills in `name`. Returns 0, or an errno value and as much of the name as is known. */
int ph_path_expand(struct ph_path *path, int pid);

/* As ph_path_expand, and also fails if the file could not be written now. Changes no file. */
int ph_path_check(struct ph_path *path, int pid);

/* Returns the message for an errno value that concerns this path. */
const char *ph_path_failure(const struct ph_path *path, int error);
