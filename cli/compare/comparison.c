#include "cli/compare/comparison.h"

#include "cli/common/print.h"
#include "cli/compare/noise.h"

#include <math.h>
#include <stdlib.h>

static const char *const keys[QUANTITIES] = {"seconds", "peak_bytes"};

/* How phalloc compares with one other allocator. */
struct verdict {
    double ratio; /* of the medians */
    bool is_beyond_noise;
};

static bool has_verdict(const struct comparison *comparison, const struct contender *other) {
    return other != comparison->contenders && !other->failure && !comparison->contenders->failure;
}

static struct verdict judge(const struct comparison *comparison, const struct contender *other,
                            enum quantity quantity) {
    const double *ours = comparison->contenders->samples[quantity],
                 *theirs = other->samples[quantity];
    const double divisor = spread_of(theirs, comparison->runs).median;
    return (struct verdict){divisor > 0 ? spread_of(ours, comparison->runs).median / divisor : 1,
                            differ_beyond_noise(ours, theirs, comparison->runs)};
}

/* Tables. */

static void print_spread(struct spread spread, double unit, const char *unit_name) {
    const double median = spread.median / unit;
    const int decimals = median < 10 ? 2 : median < 1000;
    char *range = text_of("%.*f to %.*f", decimals, spread.min / unit, decimals, spread.max / unit);
    print("  %8.*f %-3s %17s", decimals, median, unit_name, range);
    free(range);
}

static void print_figures(const struct comparison *comparison, int width) {
    const bool is_short =
        comparison->contenders->failure || comparison->contenders->samples[SECONDS][0] < 1;
    print("%*s  %12s %17s  %12s %17s\n", width, "", "time", "range", "peak memory", "range");
    for (size_t index = 0; index < comparison->count; index++) {
        const struct contender *each = &comparison->contenders[index];
        print("%-*s", width, each->allocator->name);
        if (each->failure) {
            print("  failed: %s\n", each->failure);
            continue;
        }
        print_spread(spread_of(each->samples[SECONDS], comparison->runs), is_short ? 1e-3 : 1,
                     is_short ? "ms" : "s");
        print_spread(spread_of(each->samples[PEAK_BYTES], comparison->runs), 1 << 20, "MiB");
        print("\n");
    }
}

static char *verdict_text(struct verdict verdict) {
    const double percent = fabs(verdict.ratio - 1) * 100;
    return text_of("%.*f%% %s%s", percent<10, percent, verdict.ratio> 1 ? "more" : "less",
                   verdict.is_beyond_noise ? "" : ", within the noise");
}

static void print_verdicts(const struct comparison *comparison, int width) {
    bool has_heading = false;
    for (size_t index = 0; index < comparison->count; index++) {
        const struct contender *each = &comparison->contenders[index];
        if (!has_verdict(comparison, each))
            continue;
        if (!has_heading)
            print("\n%-*s  %-30s  %s\n", width, "against", "phalloc's time",
                  "phalloc's peak memory");
        has_heading = true;
        char *time = verdict_text(judge(comparison, each, SECONDS)),
             *memory = verdict_text(judge(comparison, each, PEAK_BYTES));
        print("%-*s  %-30s  %s\n", width, each->allocator->name, time, memory);
        free(time);
        free(memory);
    }
}

void print_comparison(const struct comparison *comparison) {
    size_t width = 0;
    for (size_t index = 0; index < comparison->count; index++) {
        const size_t length = strlen(comparison->contenders[index].allocator->name);
        width = length > width ? length : width;
    }
    print_figures(comparison, (int)width);
    print_verdicts(comparison, (int)width);
    if (comparison->runs < MIN_SIGNIFICANT_RUNS)
        print("\nIt takes %d runs or more to tell any difference from noise.\n",
              MIN_SIGNIFICANT_RUNS);
    else
        print("\nMedians of %zu runs each, taken in turns.\n", comparison->runs);
}

/* JSON. */

static json_t *number_json(double value, enum quantity quantity) {
    return quantity == SECONDS ? json_real(value) : json_integer((json_int_t)value);
}

static json_t *quantity_json(const struct comparison *comparison, const struct contender *contender,
                             enum quantity quantity) {
    const struct spread spread = spread_of(contender->samples[quantity], comparison->runs);
    json_t *samples = need(json_array());
    for (size_t run = 0; run < comparison->runs; run++)
        json_array_append_new(samples, number_json(contender->samples[quantity][run], quantity));
    json_t *object = need(json_pack("{so so so so}", "median", number_json(spread.median, quantity),
                                    "least", number_json(spread.min, quantity), "most",
                                    number_json(spread.max, quantity), "samples", samples));
    if (has_verdict(comparison, contender)) {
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
            json_object_set_new(object, keys[quantity], quantity_json(comparison, each, quantity));
        json_array_append_new(allocators, object);
    }
    return json_pack("{so sI so}", "command", command, "runs", (json_int_t)comparison->runs,
                     "allocators", allocators);
}
