#include "cli/common/variables.h"

#include "lib/base/option_checks.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROW(variable, field, change, values, fallback, meaning) \
    {#variable, values, fallback, meaning, PH_OPTION_##change},
const struct variable variables[] = {PH_OPTIONS(ROW){0}};

static const char *parse(const char *name, const char *value, struct ph_options *options) {
    const struct ph_option *option = ph_option_find((struct ph_text){name, strlen(name)});
    const struct ph_text text = ph_text_trim((struct ph_text){value, strlen(value)});
    return text.length > 0 && option->parse(text, options) ? NULL : option->accepted;
}

const char *expected_instead(const char *name, const char *value) {
    struct ph_options options = PH_DEFAULT_OPTIONS;
    return parse(name, value, &options);
}

struct ph_options options_in_force(void) {
    struct ph_options options = PH_DEFAULT_OPTIONS;
    for (const struct variable *variable = variables; variable->name; variable++) {
        const char *value = getenv(variable->name);
        if (value)
            parse(variable->name, value, &options);
    }
    return options;
}

void set_variable(const char *name, const char *value) {
    if (setenv(name, value, true) != 0)
        err(EXIT_FAILURE, "cannot set %s", name);
}

void warn_of_bad_variables(void) {
    struct ph_options options = PH_DEFAULT_OPTIONS;
    ph_options_read(&options, environ);
    ph_options_check(&options);
}
