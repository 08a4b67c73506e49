/* The one table of subcommands, in the order in which help lists them. */
#pragma once

#include "cli/common/command.h"

#define COMMANDS(X) \
    X(run)          \
    X(compare)      \
    X(report)       \
    X(heap)         \
    X(doctor)       \
    X(options)

/* Subcommands that only the shells' completion and the command itself call. */
#define UNLISTED_COMMANDS(X) X(complete) X(provider)

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)
UNLISTED_COMMANDS(DECLARE_COMMAND)
DECLARE_COMMAND(phalloc)
#undef DECLARE_COMMAND
