#include "lib/base/options.h"

#include "lib/base/locks.h"

#include "lib/os/core/output.h"
#include "lib/os/vm/footprint.h"
#include "policies/arithmetic.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "PHALLOC_"
#define ON "on|1|true|yes"
#define OFF "off|0|false|no|none"

/* Enough of a bad name or value to recognise it. Fully escaped, it still fits in one write. */
enum { SHOWN_BYTES = 64 };

struct ph_options ph_options = PH_DEFAULT_OPTIONS;

static bool parse_destination(struct ph_text value, struct ph_destination *destination) {
    /* Standard output is the program's: opening it again at exit would truncate what it wrote. */
    if (ph_text_is(value, "stdout|-|/dev/stdout|/dev/fd/1|/proc/self/fd/1"))
        return false;
    if (ph_text_is(value, OFF))
        *destination = (struct ph_destination){.kind = PH_DESTINATION_NONE};
    else if (ph_text_is(value, "stderr|/dev/stderr|/dev/fd/2|/proc/self/fd/2|" ON))
        *destination = (struct ph_destination){.kind = PH_DESTINATION_STDERR};
    else
        *destination = (struct ph_destination){.kind = PH_DESTINATION_FILE, .path = value};
    return true;
}

static bool parse_stats(struct ph_text value, struct ph_options *options) {
    return parse_destination(value, &options->stats);
}

static bool parse_huge_pages(struct ph_text value, struct ph_options *options) {
    if (ph_text_is(value, "auto"))
        options->huge_pages = PH_HUGE_PAGES_AUTO;
    else if (ph_text_is(value, "always|" ON))
        options->huge_pages = PH_HUGE_PAGES_ALWAYS;
    else if (ph_text_is(value, "never|" OFF))
        options->huge_pages = PH_HUGE_PAGES_NEVER;
    else
        return false;
    return true;
}

static bool parse_retain(struct ph_text value, struct ph_options *options) {
    size_t size = 0;
    if (ph_text_is(value, "auto|" ON))
        size = PH_OPTION_UNSET;
    else if (!ph_text_is(value, OFF) && !ph_text_to_size(value, &size))
        return false;
    options->retain = size;
    return true;
}

/* Parses an interval of the background thread. A minimum keeps that thread from staying busy. */
static bool parse_interval(struct ph_text value, uint64_t *interval) {
    uint64_t time = 0;
    if (!ph_text_is(value, OFF) && (!ph_text_to_time(value, &time) || time < 10 * PH_MILLISECOND))
        return false;
    *interval = time;
    return true;
}

/* "on" waits about as long as light work takes to give retained memory back. */
static bool parse_idle_trim(struct ph_text value, struct ph_options *options) {
    if (!ph_text_is(value, ON))
        return parse_interval(value, &options->idle_trim);
    options->idle_trim = 5 * PH_SECOND;
    return true;
}

static bool parse_checks(struct ph_text value, struct ph_options *options) {
    if (ph_text_is(value, "basic|" OFF))
        options->checks = PH_CHECKS_BASIC;
    else if (ph_text_is(value, "strict|" ON))
        options->checks = PH_CHECKS_STRICT;
    else
        return false;
    return true;
}

static bool parse_gc(struct ph_text value, struct ph_options *options) {
    if (ph_text_is(value, OFF))
        options->gc = PH_GC_OFF;
    else if (ph_text_is(value, "leaks|leak"))
        options->gc = PH_GC_LEAKS;
    else if (ph_text_is(value, "collect|" ON))
        options->gc = PH_GC_COLLECT;
    else
        return false;
    options->gc_is_chosen = true;
    return true;
}

static bool parse_gc_reclaim(struct ph_text value, struct ph_options *options) {
    if (ph_text_is(value, "growing"))
        options->gc_reclaim = PH_RECLAIM_GROWING;
    else if (ph_text_is(value, "all"))
        options->gc_reclaim = PH_RECLAIM_ALL;
    else
        return false;
    return true;
}

const char *ph_barrier_name(enum ph_barrier barrier) {
    static const char names[][sizeof "dirty-pages"] = {"auto", "dirty-pages", "snapshot", "none"};
    return names[barrier];
}

static bool parse_gc_barrier(struct ph_text value, struct ph_options *options) {
    if (ph_text_is(value, "auto|" ON))
        options->gc_barrier = PH_BARRIER_AUTO;
    else if (ph_text_is(value, "dirty-pages|dirty_pages|dirty pages"))
        options->gc_barrier = PH_BARRIER_DIRTY_PAGES;
    else if (ph_text_is(value, "snapshot"))
        options->gc_barrier = PH_BARRIER_SNAPSHOT;
    else if (ph_text_is(value, OFF))
        options->gc_barrier = PH_BARRIER_NONE;
    else
        return false;
    return true;
}

static bool parse_gc_generations(struct ph_text value, struct ph_options *options) {
    if (ph_text_is(value, "auto"))
        options->gc_generations = PH_GENERATIONS_AUTO;
    else if (ph_text_is(value, "always|" ON))
        options->gc_generations = PH_GENERATIONS_ON;
    else if (ph_text_is(value, "never|" OFF))
        options->gc_generations = PH_GENERATIONS_OFF;
    else
        return false;
    return true;
}

static bool parse_gc_pause(struct ph_text value, struct ph_options *options) {
    uint64_t time = 0;
    if (!ph_text_to_time(value, &time) || time < 10 * PH_MICROSECOND || time > 10 * PH_SECOND)
        return false;
    options->gc_pause = time;
    return true;
}

static bool parse_gc_log(struct ph_text value, struct ph_options *options) {
    return parse_destination(value, &options->gc_log);
}

static bool parse_switch(struct ph_text value, bool *is_on) {
    *is_on = ph_text_is(value, ON) || (*is_on && !ph_text_is(value, OFF));
    return ph_text_is(value, ON "|" OFF);
}

static bool parse_compact(struct ph_text value, struct ph_options *options) {
    return parse_switch(value, &options->compact);
}

static bool parse_gc_dry_run(struct ph_text value, struct ph_options *options) {
    return parse_switch(value, &options->gc_dry_run);
}

/* A list that was cut short, or is only a switch, would quietly name the wrong code. */
static bool parse_list(struct ph_text value, bool *is_set) {
    if (value.length >= PATH_MAX || ph_text_is(value, ON))
        return false;
    *is_set = !ph_text_is(value, OFF);
    return true;
}

static bool parse_gc_never(struct ph_text value, struct ph_options *options) {
    return parse_list(value, &options->has_gc_never);
}

static bool parse_gc_only(struct ph_text value, struct ph_options *options) {
    return parse_list(value, &options->has_gc_only);
}

static bool parse_gc_roots(struct ph_text value, struct ph_options *options) {
    if (ph_text_is(value, "auto"))
        options->gc_roots = PH_GC_ROOTS_AUTO;
    else if (ph_text_is(value, "all"))
        options->gc_roots = PH_GC_ROOTS_ALL;
    else
        return false;
    return true;
}

static bool parse_gc_verify(struct ph_text value, struct ph_options *options) {
    return parse_switch(value, &options->gc_verify);
}

static size_t trailing_digits(struct ph_text text) {
    size_t end = text.length;
    while (end && text.start[end - 1] >= '0' && text.start[end - 1] <= '9')
        end--;
    return text.length - end;
}

/* Parses a whole number without a unit, from `least` to `most`. */
static bool parse_number(struct ph_text value, size_t least, size_t most, size_t *number) {
    size_t parsed = 0;
    if (!trailing_digits(value) || !ph_text_to_size(value, &parsed) || parsed < least ||
        parsed > most)
        return false;
    *number = parsed;
    return true;
}

static bool has_percent_sign(struct ph_text value) {
    return value.start[value.length - 1] == '%';
}

static bool parse_percentage(struct ph_text value, size_t most, _Atomic size_t *percent) {
    const bool has_sign = has_percent_sign(value);
    value.length -= has_sign;
    value = ph_text_trim(value);
    /* A fraction of one percent makes no difference. Without the sign, 1.5 may be meant as a
     * factor. */
    const size_t end = value.length - trailing_digits(value);
    if (has_sign && end && value.start[end - 1] == '.')
        value.length = end - 1;
    size_t number = 0;
    if (!parse_number(value, 1, most, &number))
        return false;
    *percent = number;
    return true;
}

static bool parse_limit(struct ph_text value, struct ph_options *options) {
    size_t size = 0;
    _Atomic size_t percent = 0;
    /* "1" is someone switching the limit on, and a limit of one byte would stop the program. */
    if (ph_text_is(value, ON))
        return false;
    if (has_percent_sign(value) && parse_percentage(value, 100, &percent))
        size = ph_memory_limit() / 100 * percent;
    else if (!ph_text_is(value, "unlimited|" OFF) && !ph_text_to_size(value, &size))
        return false;
    options->limit = size == 0 ? PH_OPTION_UNSET : size;
    return true;
}

static bool parse_gc_growth(struct ph_text value, struct ph_options *options) {
    return parse_percentage(value, PH_MAX_GROWTH_PERCENT, &options->gc_growth);
}

static bool parse_gc_utilization(struct ph_text value, struct ph_options *options) {
    return parse_percentage(value, 99, &options->gc_utilization);
}

static bool parse_gc_min(struct ph_text value, struct ph_options *options) {
    size_t size = 0;
    if (!ph_text_to_size(value, &size))
        return false;
    options->gc_min = size;
    options->gc_min_is_chosen = true;
    return true;
}

static bool parse_gc_allowance(struct ph_text value, struct ph_options *options) {
    size_t size = 0;
    if (!ph_text_to_size(value, &size))
        return false;
    options->gc_allowance = size;
    return true;
}

static bool parse_gc_test(struct ph_text value, struct ph_options *options) {
    if (ph_text_is(value, OFF))
        options->gc_test = PH_GC_TEST_OFF;
    else if (ph_text_is(value, "poison|" ON))
        options->gc_test = PH_GC_TEST_POISON;
    else if (ph_text_is(value, "move"))
        options->gc_test = PH_GC_TEST_MOVE;
    else if (ph_text_is(value, "ignore-free|ignore_free"))
        options->gc_test = PH_GC_TEST_IGNORE_FREE;
    else
        return false;
    return true;
}

static bool parse_leaks(struct ph_text value, struct ph_options *options) {
    if (!parse_destination(value, &options->leaks))
        return false;
    options->leaks_is_chosen = true;
    return true;
}

static bool parse_leaks_depth(struct ph_text value, struct ph_options *options) {
    size_t depth = 0;
    if (!parse_number(value, 1, PH_MAX_LEAK_DEPTH, &depth))
        return false;
    options->leaks_depth = depth;
    return true;
}

static bool parse_leaks_exit(struct ph_text value, struct ph_options *options) {
    if (ph_text_is(value, OFF))
        options->leaks_exit = 0;
    else if (ph_text_is(value, ON))
        options->leaks_exit = 1;
    else
        return parse_number(value, 1, UINT8_MAX, &options->leaks_exit);
    return true;
}

/* Accepts only signals that the kernel does not raise for a fault, and glibc does not reserve. */
static bool parse_signal(struct ph_text value, int *result) {
    enum { FIRST_REAL_TIME = 34, LAST_REAL_TIME = 64 };
    size_t number = 0;
    if (ph_text_is(value, "hup|sighup"))
        number = SIGHUP;
    else if (ph_text_is(value, "usr1|sigusr1"))
        number = SIGUSR1;
    else if (ph_text_is(value, "usr2|sigusr2"))
        number = SIGUSR2;
    else if (!ph_text_is(value, OFF) &&
             !parse_number(value, FIRST_REAL_TIME, LAST_REAL_TIME, &number))
        return false;
    *result = (int)number;
    return true;
}

static bool parse_leaks_signal(struct ph_text value, struct ph_options *options) {
    return parse_signal(value, &options->leaks_signal);
}

static bool parse_stats_interval(struct ph_text value, struct ph_options *options) {
    return parse_interval(value, &options->stats_interval);
}

/* A profile is not text, so standard error is no place for it. */
static bool parse_profile(struct ph_text value, struct ph_options *options) {
    struct ph_destination destination;
    if (!parse_destination(value, &destination) || destination.kind == PH_DESTINATION_STDERR)
        return false;
    options->profile = destination;
    return true;
}

static bool parse_profile_peaks(struct ph_text value, struct ph_options *options) {
    return parse_switch(value, &options->profile_peaks);
}

static bool parse_profile_signal(struct ph_text value, struct ph_options *options) {
    return parse_signal(value, &options->profile_signal);
}

static bool parse_sample(struct ph_text value, struct ph_options *options) {
    size_t size = 0;
    if (ph_text_is(value, "auto|" ON))
        size = PH_DEFAULT_SAMPLE;
    else if (!ph_text_is(value, OFF) && (!ph_text_to_size(value, &size) || size > 1024 * PH_MIB))
        return false;
    options->sample = size;
    options->sample_is_chosen = !ph_text_is(value, "auto");
    return true;
}

/* There is no default file for "on" to mean. */
static bool parse_persist(struct ph_text value, struct ph_options *options) {
    if (ph_text_is(value, ON))
        return false;
    options->persist = ph_text_is(value, OFF) ? (struct ph_text){0} : value;
    return true;
}

static bool parse_persist_interval(struct ph_text value, struct ph_options *options) {
    if (!ph_text_is(value, OFF))
        return ph_text_to_time(value, &options->persist_interval);
    options->persist_interval = 0;
    return true;
}

static bool parse_persist_keep(struct ph_text value, struct ph_options *options) {
    enum { MAX_KEPT = 1000 };
    return parse_number(value, 0, MAX_KEPT, &options->persist_keep);
}

/* A heap grows by 4 MiB at least. */
static bool parse_persist_memory(struct ph_text value, struct ph_options *options) {
    size_t size = 0;
    if (!ph_text_is(value, "auto") && (!ph_text_to_size(value, &size) || size < 4 * PH_MIB))
        return false;
    options->persist_memory = size;
    return true;
}

static const struct ph_option table[] = {
#define ROW(variable, field, change, accepted, fallback, meaning) \
    {#variable, accepted, fallback, PH_OPTION_##change, parse_##field},
    PH_OPTIONS(ROW)
#undef ROW
};

enum { OPTION_COUNT = sizeof table / sizeof *table };

/* Each option's text, or "". These are copies, since programs overwrite their environment. */
static char texts[OPTION_COUNT][PATH_MAX];

static struct ph_text text_of(const char *string) {
    return (struct ph_text){string, strlen(string)};
}

const struct ph_option *ph_option_find(struct ph_text name) {
    for (const struct ph_option *option = table; option < table + OPTION_COUNT; option++) {
        if (strlen(option->name) == name.length &&
            memcmp(option->name, name.start, name.length) == 0)
            return option;
    }
    return NULL;
}

/* No path that is cut short here could be opened. */
static void remember(const struct ph_option *option, struct ph_text value) {
    char *text = texts[option - table];
    const size_t length = ph_min(value.length, sizeof *texts - 1);
    memcpy(text, value.start, length);
    text[length] = '\0';
}

const char *ph_option_text(const struct ph_option *option) {
    return *texts[option - table] ? texts[option - table] : option->fallback;
}

bool ph_option_set(const struct ph_option *option, const char *value) {
    const struct ph_text text = ph_text_trim(text_of(value));
    if (text.length >= sizeof *texts ||
        !option->parse(text.length ? text : text_of(option->fallback), &ph_options))
        return false;
    remember(option, text);
    return true;
}

static void set_number(const char *name, size_t number, const char *unit) {
    struct ph_output text = {.descriptor = -1};
    ph_print(&text, "%zu%s", number, unit);
    ph_option_set(ph_option_find(text_of(name)), text.buffer);
}

void ph_options_set_pacing(size_t growth_percent, size_t min_bytes) {
    ph_lock(&ph_options_lock);
    set_number(PREFIX "GC_GROWTH", growth_percent, "%");
    set_number(PREFIX "GC_MIN", ph_min(min_bytes, PTRDIFF_MAX), "");
    ph_unlock(&ph_options_lock);
}

static void warn_of_name(struct ph_text name) {
    struct ph_output line;
    ph_warning_begin(&line, STDERR_FILENO);
    ph_print(&line, "ignoring unknown option ");
    ph_print_escaped(&line, name.start, name.length, SHOWN_BYTES);
    for (size_t index = 0; index < OPTION_COUNT; index++)
        ph_print(&line, "%s%s", index == 0 ? ": the options are " : ", ", table[index].name);
    ph_warning_end(&line);
}

static void warn_of_value(const struct ph_option *option, struct ph_text value) {
    struct ph_output line;
    ph_warning_begin(&line, STDERR_FILENO);
    ph_print(&line, "ignoring %s=", option->name);
    ph_print_escaped(&line, value.start, value.length, SHOWN_BYTES);
    ph_print(&line, ": expected %s; using %s", option->accepted, option->fallback);
    ph_warning_end(&line);
}

static PH_COLD void read_variable(struct ph_options *options, const char *variable) {
    struct ph_text name = {variable, strcspn(variable, "=")};
    const char *rest = variable + name.length + (variable[name.length] == '=');
    struct ph_text value = ph_text_trim(text_of(rest));
    if (value.length == 0)
        return;

    const struct ph_option *option = ph_option_find(name);
    if (option == NULL)
        warn_of_name(name);
    else if (!option->parse(value, options))
        warn_of_value(option, value);
    else if (options == &ph_options)
        remember(option, value);
}

/* Matches the prefix in either case, so that phalloc_stats is reported as unknown. */
static bool has_prefix(const char *variable) {
    return (variable[0] == 'P' || variable[0] == 'p') &&
           ph_text_is((struct ph_text){variable, strnlen(variable, strlen(PREFIX))}, PREFIX);
}

static const char *find_home(char *const *environment) {
    for (; *environment != NULL; environment++)
        if (strncmp(*environment, "HOME=", strlen("HOME=")) == 0)
            return *environment + strlen("HOME=");
    return NULL;
}

static bool asks_for_leaks(const struct ph_options *options) {
    return (options->leaks_is_chosen && options->leaks.kind != PH_DESTINATION_NONE) ||
           options->leaks_exit != 0 || options->leaks_signal != 0;
}

/* A dry run must survey even a program that is small, or would end before a concurrent cycle. */
static void complete_dry_run(struct ph_options *options) {
    if (!options->gc_min_is_chosen)
        read_variable(options, PREFIX "GC_MIN=64K");
    if (options->gc_barrier == PH_BARRIER_AUTO)
        read_variable(options, PREFIX "GC_BARRIER=none");
}

/* Fills in the options whose default depends on others. */
static PH_COLD void complete(struct ph_options *options, char *const *environment) {
    options->home = find_home(environment);
    if (!options->gc_is_chosen && options->gc_dry_run)
        read_variable(options, PREFIX "GC=collect");
    if (!options->gc_is_chosen && asks_for_leaks(options))
        read_variable(options, PREFIX "GC=leaks");
    options->finds_leaks =
        options->gc == PH_GC_LEAKS || (options->gc == PH_GC_COLLECT && asks_for_leaks(options));
    if (options->gc == PH_GC_COLLECT && options->gc_dry_run)
        complete_dry_run(options);
    if (!options->sample_is_chosen) {
        const bool is_wanted =
            options->profile.kind != PH_DESTINATION_NONE || options->stats_interval;
        options->sample = is_wanted ? PH_DEFAULT_SAMPLE : 0;
    }
}

bool ph_options_read(struct ph_options *options, char *const *environment) {
    bool has_any = false;
    for (char *const *variable = environment; variable != NULL && *variable != NULL; variable++) {
        if (has_prefix(*variable)) {
            read_variable(options, *variable);
            has_any = true;
        }
    }
    if (has_any)
        complete(options, environment);
    return has_any;
}
