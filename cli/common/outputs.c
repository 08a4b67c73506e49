#include "cli/common/outputs.h"

#include "cli/common/command.h"
#include "cli/common/print.h"
#include "cli/common/variables.h"
#include "lib/base/path.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
