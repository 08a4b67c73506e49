#include "cli/common/variables.h"

#include "cli/common/command.h"
#include "cli/common/print.h"
#include "lib/base/option_checks.h"
#include "lib/base/path.h"

#include <err.h>
#include <stdlib.h>
#include <sys/stat.h>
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

struct output {
    const char *variable;
    struct ph_text pattern; /* empty if it names no file */
    struct ph_path path;
};

/* Escapes each % in the directory's name, which the library would otherwise expand. */
static char *absolute_pattern(const struct ph_path *path) {
    char *pattern = NULL;
    for (size_t index = 0; index < path->directory_length; index++)
        append(&pattern, "%c%s", path->name[index], path->name[index] == '%' ? "%" : "");
    append(&pattern, "%s", path->pattern);
    return pattern;
}

static void resolve(struct output *output) {
    struct ph_path *path = &output->path;
    ph_path_prepare(path, output->pattern, getenv("HOME"));
    const int error = ph_path_check(path, getpid());
    if (error != 0)
        errx(EXIT_FAILURE, "cannot write %s to %s: %s", output->variable, path->name,
             ph_path_failure(path, error));
    char *pattern = absolute_pattern(path);
    set_variable(output->variable, pattern);
    free(pattern);
}

/* Refuses two outputs to one regular file. A device or a pipe can take several reports. */
static void refuse_if_same(const struct output *a, const struct output *b) {
    struct stat status;
    if (strcmp(a->path.name, b->path.name) == 0 &&
        (stat(a->path.name, &status) != 0 || S_ISREG(status.st_mode)))
        usage_error("%s and %s both name %s", a->variable, b->variable, a->path.name);
}

void resolve_output_paths(void) {
    const struct ph_options options = options_in_force();
    struct output outputs[] = {
        {"PHALLOC_STATS", .pattern = options.stats.path},
        {"PHALLOC_PROFILE", .pattern = options.profile.path},
        {"PHALLOC_GC_LOG", .pattern = options.gc_log.path},
        {"PHALLOC_LEAKS", .pattern = options.leaks.path},
        {"PHALLOC_PERSIST", .pattern = options.persist},
    };
    for (struct output *output = outputs; output < outputs + COUNT(outputs); output++) {
        if (output->pattern.length == 0)
            continue;
        resolve(output);
        for (const struct output *earlier = outputs; earlier < output; earlier++)
            refuse_if_same(earlier, output);
    }
}
