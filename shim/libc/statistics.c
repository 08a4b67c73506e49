/*
 * The part of libc's malloc family that tunes, trims and reports.
 *
 * In glibc's terms the heap is one arena with no separately mapped blocks. Programs that read only
 * `uordblks` and those that add `hblkhd` to it then both get the bytes in use.
 */
#include "lib/os/core/output.h"
#include "shim/common/shim.h"

#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 33)
struct mallinfo2 {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};
struct mallinfo2 mallinfo2(void);
#endif

/* Naming mallinfo in order to alias it is not a use. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* Every parameter tunes a mechanism of glibc's that is not here. glibc too accepts unknown ones. */
PH_EXPORT int mallopt(int parameter, int value) {
    (void)parameter;
    (void)value;
    return 1;
}

PH_EXPORT int malloc_trim(size_t keep) {
    return ph_heap_trim_at_pace(keep);
}

static struct mallinfo2 describe(const struct ph_counters *counters) {
    /* Callers subtract, so the total must cover live blocks whose pages are not resident yet. */
    const size_t held =
        counters->allocated_bytes + counters->cached_bytes + counters->retained_bytes;
    const size_t total = ph_max(held, counters->resident_bytes);
    return (struct mallinfo2){
        .arena = total,
        .uordblks = counters->allocated_bytes,
        .fordblks = total - counters->allocated_bytes,
        .smblks = counters->cached_blocks,
        .fsmblks = counters->cached_bytes,
        .keepcost = counters->retained_bytes,
    };
}

/* Programs call mallinfo for every request or metric, so it does not walk the heap. */
static struct mallinfo2 estimate(void) {
    struct ph_counters counters;
    ph_heap_estimate(&counters);
    return describe(&counters);
}

static struct mallinfo2 measure(void) {
    struct ph_counters counters;
    ph_heap_count(&counters, NULL);
    return describe(&counters);
}

PH_EXPORT struct mallinfo2 mallinfo2(void) {
    return estimate();
}

static int saturate(size_t value) {
    return value > INT_MAX ? INT_MAX : (int)value;
}

PH_EXPORT struct mallinfo mallinfo(void) {
    struct mallinfo2 wide = estimate();
    return (struct mallinfo){
        .arena = saturate(wide.arena),
        .uordblks = saturate(wide.uordblks),
        .fordblks = saturate(wide.fordblks),
        .smblks = saturate(wide.smblks),
        .fsmblks = saturate(wide.fsmblks),
        .keepcost = saturate(wide.keepcost),
    };
}

/* Scripts parse these two reports, so they keep glibc's labels and elements. */

static void print_usage(struct ph_output *output, const char *title,
                        const struct mallinfo2 *usage) {
    ph_print(output, "%s:\nsystem bytes     = %10zu\nin use bytes     = %10zu\n", title,
             usage->arena, usage->uordblks);
}

PH_EXPORT void malloc_stats(void) {
    struct mallinfo2 usage = measure();
    struct ph_output output = {.descriptor = STDERR_FILENO};
    print_usage(&output, "Arena 0", &usage);
    print_usage(&output, "Total (incl. mmap)", &usage);
    ph_flush(&output);
}

static void print_totals(FILE *stream, const char *opening, const struct mallinfo2 *usage,
                         const char *closing) {
    (void)fprintf(stream,
                  "%s<total type=\"fast\" count=\"%zu\" size=\"%zu\"/>\n"
                  "<total type=\"rest\" count=\"0\" size=\"%zu\"/>\n"
                  "<total type=\"mmap\" count=\"0\" size=\"0\"/>\n"
                  "<system type=\"current\" size=\"%zu\"/>\n%s\n",
                  opening, usage->smblks, usage->fsmblks, usage->fordblks - usage->fsmblks,
                  usage->arena, closing);
}

PH_EXPORT int malloc_info(int options, FILE *stream) {
    /* The manual promises -1, but glibc returns the error number. */
    if (options != 0) {
        errno = EINVAL;
        return EINVAL;
    }
    struct mallinfo2 usage = measure();
    print_totals(stream, "<malloc version=\"1\">\n<heap nr=\"0\">\n<sizes>\n</sizes>\n", &usage,
                 "</heap>");
    print_totals(stream, "", &usage, "</malloc>");
    return 0;
}

PH_EXPORT PH_ALIAS(__libc_mallinfo, mallinfo);
PH_EXPORT PH_ALIAS(__libc_mallopt, mallopt);
