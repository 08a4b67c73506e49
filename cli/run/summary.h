/* `phalloc run --summary`: the one case in which the command outlives the program's start. */
#pragma once

#include "cli/common/program.h"

/*
 * Runs a command as a child and passes signals on to it. Then says on standard error what phalloc
 * did in it and its descendants, and ends as it ended.
 */
int run_and_summarise(const struct program *program, char *const *command);
