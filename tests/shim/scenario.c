/* The main program of every subject. */
#include "tests/shim/scenario.h"

#include "tests/shim/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct scenario *scenarios;
static struct scenario **end_of_scenarios = &scenarios;
static char **arguments;

void scenario_register(struct scenario *scenario) {
    *end_of_scenarios = scenario;
    end_of_scenarios = &scenario->next;
}

void fail_check(const char *file, int line, const char *text) {
    (void)fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
    _exit(EXIT_FAILURE);
}

void check_between(const char *file, int line, const char *text, intmax_t value, intmax_t least,
                   intmax_t most) {
    if (value >= least && value <= most)
        return;
    char message[256];
    (void)snprintf(message, sizeof message, "%s is %jd, %s than %jd", text, value,
                   value < least ? "less" : "more", value < least ? least : most);
    fail_check(file, line, message);
}

void skip_scenario(void) {
    _exit(EXIT_SKIPPED);
}

void restart_after(void (*preparation)(void)) {
    if (getenv("RESTARTED"))
        return;
    CHECK(setenv("RESTARTED", "1", 1) == 0);
    preparation();
    CHECK(execv(arguments[0], arguments) == 0);
}

bool under_phalloc(void) {
    return strcmp(arguments[1], "phalloc") == 0;
}

bool is_served(const void *block) {
    return block && (!under_phalloc() || (phalloc_owns && phalloc_owns(block)));
}

/* A wrong path in LD_PRELOAD only draws a warning. */
static void check_allocator(const struct scenario *scenario) {
    CHECK(under_phalloc() || !phalloc_owns);
    bool own = scenario->flags & OWN_MALLOC;
    void *block = (own ? __libc_malloc : malloc)(1);
    CHECK(is_served(block));
    (own ? __libc_free : free)(block);
}

static const char *or_dash(const char *text) {
    return text ? text : "-";
}

int main(int count, char **values) {
    arguments = values;
    for (const struct scenario *each = scenarios; each; each = each->next) {
        if (count < 3) {
            printf("%s %s %u %s %s\n", basename(each->file), each->name, each->flags,
                   or_dash(each->setting), or_dash(each->module));
        } else if (strcmp(each->name, values[2]) == 0) {
            check_allocator(each);
            each->run();
            return EXIT_SUCCESS;
        }
    }
    CHECK(count < 3);
    return EXIT_SUCCESS;
}
