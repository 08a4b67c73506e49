/*
 * write-manual DOCUMENT_FOLDER: writes a manual page for each command into the current directory.
 * The folder is where the pages say that the rest of the manual is.
 */
#include "cli/commands.h"
#include "cli/common/print.h"
#include "cli/common/variables.h"

#include <err.h>
#include <stdlib.h>

static const char *document_folder;

/* Text in which nothing is taken for markup, and dashes and quotes can be copied to a shell. */
static void print_plain(const char *text) {
    for (const char *next = text; *next; next++) {
        if (*next == '.' && (next == text || next[-1] == '\n'))
            print("\\&");
        if (next[0] == '\n' && next[1] == '\n')
            print("\n.PP");
        else if (*next == '\\')
            print("\\e");
        else if (*next == '-')
            print("\\-");
        else if (*next == '\'')
            print("\\(aq");
        else
            print("%c", *next);
    }
}

/* Markup, then plain text to the end of the line. */
static void print_line(const char *markup, const char *text) {
    print("%s", markup);
    print_plain(text);
    print("\n");
}

static void print_subcommands(const struct command *group, const char *page) {
    print(".SH COMMANDS\n");
    for (const struct command *const *each = group->subcommands; *each; each++) {
        print_line(".TP\n.B ", (*each)->name);
        print_plain((*each)->summary);
        print("; see\n.BR %s\\-%s (1).\n", page, (*each)->name);
    }
}

static void print_flags(const struct command *command) {
    print(".SH OPTIONS\n");
    FOR_EACH_FLAG (command) {
        print(".TP\n");
        if (flag->letter)
            print("\\fB\\-%c\\fR, ", flag->letter);
        print("\\fB\\-\\-");
        print_plain(flag->name);
        print("\\fR%s\\fI%s\\fR\n", flag->argument ? "=" : "",
              flag->argument ? flag->argument : "");
        print_plain(flag->meaning);
        print(".\n");
        if (flag->variable)
            print("Sets \\fB%s\\fR%s%s.\n", flag->variable, flag->setting ? "=" : "",
                  flag->setting ? flag->setting : "");
    }
    print(".TP\n.B \\-\\-help\nSay how to use it.\n.TP\n.B \\-\\-version\nPrint the version.\n");
}

static void print_variables(void) {
    print(".SH ENVIRONMENT\nThe library reads these once, as a program starts.\n");
    for (const struct variable *variable = variables; variable->name; variable++) {
        char *text =
            text_of("%s. Takes %s; the default is %s.%s", variable->meaning, variable->values,
                    variable->fallback, variable->is_live ? " The program can change it." : "");
        print_line(".TP\n.B ", variable->name);
        print_line("", text);
        free(text);
    }
}

/* `words` is like "phalloc run", and `page` like "phalloc-run". */
static void print_page(const struct command *command, const char *words, const char *page) {
    print(".TH %s 1 \"\" \"phalloc %s\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\n", page,
          PACKAGE_VERSION);
    print_plain(page);
    print_line(" \\- ", command->summary);
    print_line(".SH SYNOPSIS\n.B ", words);
    if (command->subcommands)
        print("COMMAND [ARGUMENT...]\n");
    else
        print_line(command->operands ? "[OPTION...] " : "[OPTION...]",
                   command->operands ? command->operands : "");
    print_line(".SH DESCRIPTION\n", command->description ? command->description : command->summary);
    if (command->subcommands)
        print_subcommands(command, page);
    print_flags(command);
    if (command == &phalloc_command)
        print_variables();
    print_line(".SH EXAMPLES\n.EX\n", command->example ? command->example : words);
    print(".EE\n.SH SEE ALSO\n.BR %s.\n",
          command == &phalloc_command ? "malloc (3)" : "phalloc (1)");
    print_line("The full manual is in\n.I ", document_folder);
}

static void write_pages(const struct command *command, const char *words) {
    char *page = need(strdup(words));
    for (char *space; (space = strchr(page, ' '));)
        *space = '-';
    char *file = text_of("%s.1", page);
    if (!freopen(file, "w", stdout))
        err(EXIT_FAILURE, "cannot write %s", file);
    print_page(command, words, page);
    finish_printing();
    free(file);
    free(page);

    for (const struct command *const *each = command->subcommands; each && *each; each++) {
        char *longer = text_of("%s %s", words, (*each)->name);
        write_pages(*each, longer);
        free(longer);
    }
}

int main(int count, char **arguments) {
    if (count != 2)
        errx(EXIT_USAGE, "usage: write-manual DOCUMENT_FOLDER");
    document_folder = arguments[1];
    write_pages(&phalloc_command, phalloc_command.name);
    return EXIT_SUCCESS;
}
