/* `phalloc run --summary`: the one case in which the command outlives the program's start. */
#pragma once

#include "cli/common/program.h"

/*
 * Runs a command as a child and passes signals on to it. Then says on standard error what phalloc
 * did in the child and its descendants, and ends as the child ended.
 */
int run_and_summarise(const struct program *program, char *const *command);
