/* `phalloc run --summary`: the one case in which the command outlives the program's start. */
#pragma once

#include <stdbool.h>

/*
 * Runs a command as a child and passes signals on to it. Then says on standard error what phalloc
 * did in it and its descendants, and ends as it ended. If `is_explained`, a want of statistics
 * needs no comment.
 */
int run_and_summarise(char *const *command, bool is_explained);
