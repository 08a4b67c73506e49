/*
 * phalloc complete, which the scripts in completion/ call with the words of a command line, from
 * the one after "phalloc" to the one being typed. Its first line says what that word can be:
 *
 *   words       one of the lines that follow, each with a tab and its meaning
 *   files       a file
 *   program N   a part of another command line, which starts after N of the words
 */
#include "cli/commands.h"
#include "cli/common/print.h"

#include <stdlib.h>

static void offer(const char *typed, const char *dashes, const char *name, const char *meaning) {
    char *word = text_of("%s%s", dashes, name);
    if (starts_with(word, typed))
        print("%s\t%s\n", word, meaning);
    free(word);
}

/* The flag that a word names, with or without "=ARGUMENT"; or NULL. */
static const struct flag *flag_named(const struct command *command, const char *word) {
    const size_t length = strcspn(word, "=");
    FOR_EACH_FLAG (command) {
        if (length == 2 + strlen(flag->name) && starts_with(word, "--") &&
            starts_with(word + 2, flag->name))
            return flag;
        if (length == 2 && flag->letter && word[0] == '-' && word[1] == flag->letter)
            return flag;
    }
    return NULL;
}

static void complete_argument(const char *name) {
    print(name && strstr(name, "FILE") ? "files\n" : "words\n");
}

static void complete_flag(const struct command *command, const char *typed) {
    const struct flag *named = flag_named(command, typed);
    if (named && strchr(typed, '=')) {
        complete_argument(named->argument);
        return;
    }
    print("words\n");
    FOR_EACH_FLAG (command) {
        offer(typed, "--", flag->name, flag->meaning);
    }
    offer(typed, "--", "help", "Say how to use it");
    offer(typed, "--", "version", "Print the version");
}

static void complete_operand(const struct command *command, const char *typed) {
    complete_argument(command->operands);
    for (const struct command *const *each = command->subcommands; each && *each; each++)
        offer(typed, "", (*each)->name, (*each)->summary);
}

static int complete(char **words) {
    const struct command *command = &phalloc_command;
    bool takes_flags = true;
    for (char **word = words;; word++) {
        const bool is_flag = takes_flags && **word == '-', is_last = !word[1];
        const struct flag *flag = is_flag ? flag_named(command, *word) : NULL;
        if (!is_flag && command->takes_program) {
            print("program %td\n", word - words);
            break;
        }
        if (is_last) {
            (is_flag ? complete_flag : complete_operand)(command, *word);
            break;
        }
        if (flag && flag->argument && !strchr(*word, '=') && !(++word)[1]) {
            complete_argument(flag->argument);
            break;
        }
        const struct command *subcommand = find_subcommand(command, *word);
        command = subcommand ? subcommand : command;
        takes_flags = takes_flags && strcmp(*word, "--") != 0;
    }
    return EXIT_SUCCESS;
}

const struct command complete_command = {
    .name = "complete",
    .summary = "Tell a shell how the last of some words can be completed",
    .operands = "-- WORD...",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = complete,
};
