/* phalloc options */
#include "cli/common/command.h"
#include "cli/common/print.h"
#include "cli/common/variables.h"

#include <err.h>
#include <stdlib.h>

static bool matches(const struct variable *variable, const char *word) {
    return !word || strcasestr(variable->name, word) || strcasestr(variable->meaning, word);
}

static void print_variable(const struct variable *variable, const char *value) {
    print("%s\n    %s.\n    Takes %s; the default is %s.\n", variable->name, variable->meaning,
          variable->values, variable->fallback);
    if (variable->is_live)
        print("    A running program can change it.\n");
    if (value && *value)
        print("    Set here to %s\n", value);
}

static json_t *variable_json(const struct variable *variable, const char *value) {
    return json_pack("{ss ss ss ss sb so}", "name", variable->name, "meaning", variable->meaning,
                     "values", variable->values, "default", variable->fallback, "live",
                     variable->is_live, "value", json_text(value));
}

static int list_options(char **operands) {
    /* Accept a word such as gc-min for GC_MIN. */
    for (char *dash; operands[0] && (dash = strchr(operands[0], '-'));)
        *dash = '_';
    json_t *list = need(json_array());
    for (const struct variable *variable = variables; variable->name; variable++) {
        if (!matches(variable, operands[0]))
            continue;
        json_array_append_new(list, need(variable_json(variable, getenv(variable->name))));
        if (!as_json)
            print_variable(variable, getenv(variable->name));
    }
    if (json_array_size(list) == 0)
        errx(EXIT_FAILURE, "no option mentions '%s'", operands[0]);
    if (as_json)
        print_json(list);
    else
        json_decref(list);

    /* Warn after the list, where the warnings will be seen. */
    finish_printing();
    warn_of_bad_variables();
    return EXIT_SUCCESS;
}

const struct command options_command = {
    .name = "options",
    .summary = "List the environment variables that phalloc reads",
    .description = "Lists every variable, or those that mention WORD, with the values that it "
                   "takes, its default, whether a running program can change it with "
                   "phalloc_option_set, and its value in this environment. A line on standard "
                   "error names each PHALLOC_ variable that is set and would be ignored.",
    .example = "phalloc options leak\n"
               "phalloc options --json | jq -r '.[].name'",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .operands = "[WORD]",
    .max_operands = 1,
    .run = list_options,
};
