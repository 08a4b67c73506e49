/* The one table of subcommands, in the order in which help lists them. */
#pragma once

#include "cli/command.h"

#define COMMANDS(X) X(options)

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)
DECLARE_COMMAND(phalloc)
#undef DECLARE_COMMAND
