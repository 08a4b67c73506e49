#include "cli/commands.h"

extern const struct command run_command, compare_command, report_command, heap_command,
    doctor_command, options_command, complete_command, provider_command;

const struct command phalloc_command = {
    .name = "phalloc",
    .summary = "Run programs on the phalloc allocator, and see what it does for them",
    .description =
        "phalloc is a drop-in malloc that can also collect garbage and report leaks. It is a "
        "library, set up through environment variables; this command saves you from naming "
        "either.\n\n"
        "The exit status is 0 for success, 1 for failure and 2 for a mistake in the arguments.",
    .example = "phalloc run --leaks -- ./server --port 8080\n"
               "phalloc compare -- python3 script.py",
    .subcommands =
        (const struct command *const[]){&run_command, &compare_command, &report_command,
                                        &heap_command, &doctor_command, &options_command, NULL},
    .unlisted = (const struct command *const[]){&complete_command, &provider_command, NULL},
};
