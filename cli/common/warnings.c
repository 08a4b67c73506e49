#include "cli/common/warnings.h"

#include "cli/common/command.h"
#include "cli/common/print.h"

static const struct warning {
    const char *group, *name, *noun, *rest;
} warnings[] = {
    {"gc", "skipped_for_threads", "cycle", "skipped: a thread could not be stopped"},
    {"gc", "skipped_for_roots", "cycle", "skipped: a pointer could be out of sight"},
    {"gc", "skipped_for_memory", "cycle", "skipped: there was no memory for the collector"},
    {"gc", "disputed_bytes", "byte", "kept by PHALLOC_GC_VERIFY, which a cycle had missed"},
    {"persist", "failed_commits", "commit", "failed"},
};

double counter_total(const json_t *reports, const char *group, const char *name) {
    double sum = 0;
    for (size_t index = 0; index < json_array_size(reports); index++)
        sum += json_number_value(
            json_object_get(json_object_get(json_array_get(reports, index), group), name));
    return sum;
}

char *describe_warnings(const json_t *reports, const char *before, const char *after) {
    char *text = NULL;
    for (const struct warning *each = warnings; each < warnings + COUNT(warnings); each++) {
        const double count = counter_total(reports, each->group, each->name);
        if (count > 0)
            append(&text, "%s%.0f %s%s %s%s", before, count, each->noun, count == 1 ? "" : "s",
                   each->rest, after);
    }
    return text;
}
