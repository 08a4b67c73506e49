#include "cli/variables.h"

#include "lib/base/options.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROW(variable, field, change, values, fallback, meaning) \
    {#variable, values, fallback, meaning, PH_OPTION_##change},
const struct variable variables[] = {PH_OPTIONS(ROW){0}};

const struct variable *find_variable(const char *name) {
    for (const struct variable *variable = variables; variable->name; variable++)
        if (strcmp(variable->name, name) == 0)
            return variable;
    return NULL;
}

void set_variable(const char *name, const char *value) {
    if (setenv(name, value, true) != 0)
        err(EXIT_FAILURE, "cannot set %s", name);
}

void warn_of_bad_variables(void) {
    struct ph_options options = PH_DEFAULT_OPTIONS;
    ph_options_read(&options, environ);
}
