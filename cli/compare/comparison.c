#include "cli/compare/comparison.h"

#include "cli/common/print.h"
#include "cli/compare/noise.h"

#include <math.h>
#include <stdlib.h>

static const struct {
    const char *key, *heading;
} names[QUANTITIES] = {
    [SECONDS] = {"seconds", "time"},
    [PEAK_BYTES] = {"peak_bytes", "peak memory"},
    [MEAN_BYTES] = {"mean_bytes", "mean memory"},
    [IDLE_BYTES] = {"idle_bytes", "idle memory"},
};

/* What a table has in place of a figure. */
static const char absent[] = "-";

/* How phalloc compares with one other allocator. */
struct verdict {
    double ratio; /* of the medians */
    bool is_beyond_noise;
};

/* A figure needs every run: a median of only those that gave one would be biased. */
static bool has_figure(const struct comparison *comparison, const struct contender *contender,
                       enum quantity quantity) {
    const size_t runs = runs_of(comparison, quantity);
    for (size_t run = 0; run < runs; run++)
        if (isnan(contender->samples[quantity][run]))
            return false;
    return runs > 0 && !contender->failure;
}

static bool has_verdict(const struct comparison *comparison, const struct contender *other,
                        enum quantity quantity) {
    return other != comparison->contenders && has_figure(comparison, other, quantity) &&
           has_figure(comparison, comparison->contenders, quantity);
}

static struct verdict judge(const struct comparison *comparison, const struct contender *other,
                            enum quantity quantity) {
    const double *ours = comparison->contenders->samples[quantity],
                 *theirs = other->samples[quantity];
    const size_t runs = runs_of(comparison, quantity);
    const double divisor = spread_of(theirs, runs).median;
    return (struct verdict){divisor > 0 ? spread_of(ours, runs).median / divisor : 1,
                            differ_beyond_noise(ours, theirs, runs)};
}

/* Tables. Each shows two quantities, from the same runs. */

static void print_spread(struct spread spread, double unit, const char *unit_name) {
    const double median = spread.median / unit;
    const int decimals = median < 10 ? 2 : median < 1000;
    char *range = text_of("%.*f to %.*f", decimals, spread.min / unit, decimals, spread.max / unit);
    print("  %8.*f %-3s %17s", decimals, median, unit_name, range);
    free(range);
}

static void print_figure(const struct comparison *comparison, const struct contender *contender,
                         enum quantity quantity) {
    const struct spread spread =
        spread_of(contender->samples[quantity], runs_of(comparison, quantity));
    if (quantity != SECONDS)
        print_spread(spread, 1 << 20, "MiB");
    else if (comparison->contenders->failure || comparison->contenders->samples[SECONDS][0] < 1)
        print_spread(spread, 1e-3, "ms");
    else
        print_spread(spread, 1, "s");
}

static void print_figures(const struct comparison *comparison, int width, enum quantity left,
                          enum quantity right) {
    print("%*s  %12s %17s  %12s %17s\n", width, "", names[left].heading, "range",
          names[right].heading, "range");
    for (size_t index = 0; index < comparison->count; index++) {
        const struct contender *each = &comparison->contenders[index];
        print("%-*s", width, each->allocator->name);
        if (each->failure) {
            print("  failed: %s\n", each->failure);
            continue;
        }
        for (enum quantity quantity = left; quantity <= right; quantity++) {
            if (has_figure(comparison, each, quantity))
                print_figure(comparison, each, quantity);
            else
                print("  %12s %17s", absent, absent);
        }
        print("\n");
    }
}

static char *verdict_text(const struct comparison *comparison, const struct contender *other,
                          enum quantity quantity) {
    if (!has_verdict(comparison, other, quantity))
        return need(strdup(absent));
    const struct verdict verdict = judge(comparison, other, quantity);
    const double percent = fabs(verdict.ratio - 1) * 100;
    return text_of("%.*f%% %s%s", percent<10, percent, verdict.ratio> 1 ? "more" : "less",
                   verdict.is_beyond_noise ? "" : ", within the noise");
}

static void print_verdicts(const struct comparison *comparison, int width, enum quantity left,
                           enum quantity right) {
    bool has_heading = false;
    for (size_t index = 0; index < comparison->count; index++) {
        const struct contender *each = &comparison->contenders[index];
        if (!has_verdict(comparison, each, left))
            continue;
        if (!has_heading)
            print("\n%-*s  phalloc's %-20s  phalloc's %s\n", width, "against", names[left].heading,
                  names[right].heading);
        has_heading = true;
        char *first = verdict_text(comparison, each, left),
             *second = verdict_text(comparison, each, right);
        print("%-*s  %-30s  %s\n", width, each->allocator->name, first, second);
        free(first);
        free(second);
    }
}

static void print_tables(const struct comparison *comparison, int width, enum quantity left,
                         enum quantity right, const char *kind_of_runs) {
    print_figures(comparison, width, left, right);
    print_verdicts(comparison, width, left, right);
    const size_t runs = runs_of(comparison, left);
    if (runs < MIN_SIGNIFICANT_RUNS)
        print("\nIt takes %d %s or more to tell any difference from noise.\n", MIN_SIGNIFICANT_RUNS,
              kind_of_runs);
    else
        print("\nMedians of %zu %s each, taken in turns.\n", runs, kind_of_runs);
}

static bool lacks_figure(const struct comparison *comparison, enum quantity quantity) {
    for (size_t index = 0; index < comparison->count; index++) {
        const struct contender *each = &comparison->contenders[index];
        if (!each->failure && !has_figure(comparison, each, quantity))
            return true;
    }
    return false;
}

void print_comparison(const struct comparison *comparison) {
    size_t width = 0;
    for (size_t index = 0; index < comparison->count; index++) {
        const size_t length = strlen(comparison->contenders[index].allocator->name);
        width = length > width ? length : width;
    }
    print_tables(comparison, (int)width, SECONDS, PEAK_BYTES, "runs");
    if (comparison->memory_runs == 0)
        return;
    print("\n");
    print_tables(comparison, (int)width, MEAN_BYTES, IDLE_BYTES, "memory runs");
    print("The peak is of the largest process; mean and idle memory are of all together.\n");
    if (lacks_figure(comparison, MEAN_BYTES))
        print("No mean memory: a run was too short to sample, or could not be read.\n");
    else if (lacks_figure(comparison, IDLE_BYTES))
        print("No idle memory: a run was never idle for half a second.\n");
}

/* JSON. */

static json_t *number_json(double value, enum quantity quantity) {
    return quantity == SECONDS ? json_real(value) : json_integer((json_int_t)value);
}

static json_t *quantity_json(const struct comparison *comparison, const struct contender *contender,
                             enum quantity quantity) {
    if (!has_figure(comparison, contender, quantity))
        return json_null();
    const size_t runs = runs_of(comparison, quantity);
    const struct spread spread = spread_of(contender->samples[quantity], runs);
    json_t *samples = need(json_array());
    for (size_t run = 0; run < runs; run++)
        json_array_append_new(samples, number_json(contender->samples[quantity][run], quantity));
    json_t *object = need(json_pack("{so so so so}", "median", number_json(spread.median, quantity),
                                    "least", number_json(spread.min, quantity), "most",
                                    number_json(spread.max, quantity), "samples", samples));
    if (has_verdict(comparison, contender, quantity)) {
        const struct verdict verdict = judge(comparison, contender, quantity);
        json_object_set_new(object, "phalloc_ratio", json_real(verdict.ratio));
        json_object_set_new(object, "within_noise", json_boolean(!verdict.is_beyond_noise));
    }
    return object;
}

json_t *allocator_json(const struct allocator *allocator) {
    return need(json_pack("{so so so}", "name", json_text(allocator->name), "preload",
                          json_text(allocator->preload), "file", json_text(allocator->file)));
}

json_t *comparison_json(const struct comparison *comparison) {
    json_t *command = need(json_array()), *allocators = need(json_array());
    for (char **word = comparison->command; *word; word++)
        json_array_append_new(command, json_text(*word));
    for (size_t index = 0; index < comparison->count; index++) {
        const struct contender *each = &comparison->contenders[index];
        json_t *object = allocator_json(each->allocator);
        json_object_set_new(object, "failure", json_text(each->failure));
        for (enum quantity quantity = 0; quantity < QUANTITIES && !each->failure; quantity++)
            json_object_set_new(object, names[quantity].key,
                                quantity_json(comparison, each, quantity));
        json_array_append_new(allocators, object);
    }
    return json_pack("{so sI sI so}", "command", command, "runs", (json_int_t)comparison->runs,
                     "memory_runs", (json_int_t)comparison->memory_runs, "allocators", allocators);
}
