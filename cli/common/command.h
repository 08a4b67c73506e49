/*
 * The description of a subcommand of `phalloc`, which drives the parsing of its arguments, its
 * --help, its manual page and its completion in each shell.
 *
 * To add a subcommand, define it in a folder of its own, and name it in commands.c and local.mk.
 *
 * The command links the library's internals, but neither its start-up nor its malloc. So it runs on
 * the C library's allocator, and ph_options holds the defaults whatever the environment says.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Exit statuses beside EXIT_SUCCESS and EXIT_FAILURE, with the values that shells use. */
enum { EXIT_USAGE = 2, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct flag {
    const char *name; /* without the dashes */
    char letter;      /* or 0 */
    /* The argument's name in capitals, or NULL. A name that ends in FILE completes as a file. */
    const char *argument;
    const char *meaning;

    /* Exactly one of these says what the flag does. */
    bool *is_set;
    const char **value;
    void (*take)(const char *argument);
    /* Sets the library's option `variable` to the flag's argument, or else to `setting`. */
    const char *variable, *setting;
};

enum { ANY_NUMBER = INT_MAX };

struct command {
    const char *name;
    const char *summary;     /* one line, with no full stop */
    const char *description; /* plain paragraphs, with "\n\n" between them */
    const char *example;     /* command lines, with "\n" between them */

    /* Either a group, such as `phalloc` itself, with a list that ends in NULL... */
    const struct command *const *subcommands;
    const struct command *const *unlisted; /* more, which are for programs to call; or NULL */

    /* ...or something to run. */
    const struct flag *flags; /* ends with {0}; or NULL */
    const char *operands;     /* as in "FILE [NAME]"; or NULL */
    int min_operands, max_operands;
    bool takes_program;          /* all that follows the first operand is that program's */
    int (*run)(char **operands); /* they end in NULL; returns the exit status */
};

/* Parses the arguments after arguments[0], and runs the command or the subcommand they name. */
int dispatch(const struct command *command, int count, char **arguments);

#define FOR_EACH_FLAG(command) \
    for (const struct flag *flag = (command)->flags; flag && flag->name; flag++)

/* Returns the subcommand of that name, or NULL if there is none or `group` is no group. */
const struct command *find_subcommand(const struct command *group, const char *name);

/* Says what is wrong and where help is, and exits. For other failures there is <err.h>. */
__attribute__((format(printf, 1, 2))) _Noreturn void usage_error(const char *format, ...);

/* Sets an option of the library to a flag's argument. A bad value is a usage error. */
void set_from_argument(const char *flag, const char *argument, const char *variable);

/* Parses a flag's argument as a whole number within bounds. Anything else is a usage error. */
long number_argument(const char *flag, const char *argument, long min, long max);
