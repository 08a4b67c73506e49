/* Reads an arbitrary variable, and compares any size or time in it with what libc reads. */
#include "lib/base/options.h"
#include "lib/os/vm/footprint.h"
#include "tests/heap/support/require.h"

#include <ctype.h>
#include <string.h>
#include <sys/syscall.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
long __wrap_syscall(long number, int descriptor, const char *bytes, size_t length);

static const char *const names[] = {
#define NAME(variable, ...) #variable "=",
    PH_OPTIONS(NAME)
#undef NAME
        "PHALLOC_",
    "",
};

static size_t lines_written;

/* Each write must be one whole line that is safe to show on a terminal. */
long __wrap_syscall(long number, int descriptor, const char *bytes, size_t length) {
    REQUIRE(number == SYS_write && descriptor == 2);
    REQUIRE(memmem(bytes, length, "phalloc: ", strlen("phalloc: ")) == bytes);
    REQUIRE(bytes[length - 1] == '\n');
    for (size_t index = 0; index < length - 1; index++)
        REQUIRE(!iscntrl((unsigned char)bytes[index]));
    lines_written++;
    return (long)length;
}

/* Stands in for the real function, whose system calls the wrapper would refuse. */
size_t ph_memory_limit(void) {
    return (size_t)1 << 30;
}

static bool are_equal(const struct ph_options *a, const struct ph_options *b) {
    return a->stats.kind == b->stats.kind && a->stats.path.start == b->stats.path.start &&
           a->huge_pages == b->huge_pages && a->retain == b->retain && a->limit == b->limit &&
           a->checks == b->checks && a->gc == b->gc && a->gc_growth == b->gc_growth &&
           a->gc_min == b->gc_min && a->gc_test == b->gc_test && a->leaks.kind == b->leaks.kind &&
           a->leaks_depth == b->leaks_depth && a->leaks_exit == b->leaks_exit &&
           a->gc_barrier == b->gc_barrier && a->gc_generations == b->gc_generations &&
           a->gc_pause == b->gc_pause && a->gc_utilization == b->gc_utilization &&
           a->gc_log.kind == b->gc_log.kind && a->gc_verify == b->gc_verify &&
           a->stats_interval == b->stats_interval && a->profile.kind == b->profile.kind &&
           a->compact == b->compact && a->sample == b->sample &&
           a->profile_peaks == b->profile_peaks && a->profile_signal == b->profile_signal;
}

static void check_variable(char *variable) {
    const struct ph_options defaults = PH_DEFAULT_OPTIONS;
    struct ph_options options = defaults;
    lines_written = 0;
    ph_options_read(&options, (char *[]){variable, NULL});

    REQUIRE(lines_written <= 1);
    REQUIRE(lines_written == 0 || are_equal(&options, &defaults));
    REQUIRE(options.retain == PH_OPTION_UNSET || options.retain <= PTRDIFF_MAX);
    REQUIRE(options.limit == PH_OPTION_UNSET || options.limit - 1 < PTRDIFF_MAX);
    REQUIRE(options.gc_growth - 1 < PH_MAX_GROWTH_PERCENT);
    REQUIRE(options.gc_pause >= 10000 && options.gc_pause <= 10000000000);
    REQUIRE(options.gc_utilization - 1 < 99 && options.gc_barrier < PH_BARRIERS);
    REQUIRE(options.leaks_depth - 1 < PH_MAX_LEAK_DEPTH);
    const struct ph_text path = options.stats.path;
    if (options.stats.kind == PH_DESTINATION_FILE)
        REQUIRE(path.length && path.start > variable && path.length <= strlen(path.start));
}

static long double leading_number(const char *value) {
    char *digits = strndup(value, strspn(value, "0123456789."));
    const long double number = strtold(digits, NULL);
    free(digits);
    return number;
}

static bool is_rounded(uint64_t result, long double exact) {
    return result <= PTRDIFF_MAX && result <= exact * (1 + 1e-12L) &&
           result + 1 >= exact * (1 - 1e-12L);
}

/* Whatever is accepted must be its number times a power of 1024, to within rounding. */
static void check_size(const char *value) {
    static const char units[] = "bkmgtpe";
    size_t size = SIZE_MAX;
    if (!ph_text_to_size((struct ph_text){value, strlen(value)}, &size)) {
        REQUIRE(size == SIZE_MAX);
        return;
    }
    long double expected = leading_number(value);
    const char *unit = strpbrk(value, "kmgtpeKMGTPE");
    for (const char *power = units; unit && *power != tolower(*unit); power++)
        expected *= 1024;
    REQUIRE(is_rounded(size, expected));
}

/* By the first start that fits. What has none of these is in microseconds. */
static long double nanoseconds_in(const char *unit) {
    static const struct {
        const char *start;
        long double nanoseconds;
    } units[] = {{"n", 1},     {"mic", 1e3L}, {"mil", 1e6L}, {"ms", 1e6L},
                 {"m", 6e10L}, {"s", 1e9L},   {"h", 36e11L}};
    for (size_t index = 0; index < COUNT(units); index++)
        if (strncasecmp(unit, units[index].start, strlen(units[index].start)) == 0)
            return units[index].nanoseconds;
    return 1e3L;
}

static void check_time(const char *value) {
    uint64_t time = UINT64_MAX;
    if (!ph_text_to_time((struct ph_text){value, strlen(value)}, &time)) {
        REQUIRE(time == UINT64_MAX);
        return;
    }
    const char *unit = value + strspn(value, "0123456789. \t\n\v\f\r\"'");
    REQUIRE(*unit && is_rounded(time, leading_number(value) * nanoseconds_in(unit)));
}

/* The first byte picks a name, which saves the fuzzer from having to guess one. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    const char *name = names[data[0] % COUNT(names)];
    char *variable = NULL;
    char *value = strndup((const char *)data + 1, size - 1);
    REQUIRE(asprintf(&variable, "%s%s", name, value) >= 0);
    check_variable(variable);
    check_size(value);
    check_time(value);
    free(value);
    free(variable);
    return 0;
}
