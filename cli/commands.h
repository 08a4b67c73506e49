/* The root of the tree of subcommands. */
#pragma once

#include "cli/common/command.h"

extern const struct command phalloc_command;
