/* Charts against time, as SVG. */
#include "cli/report/report.h"

#include <math.h>

/* The plot's edges, in the picture's own units. */
enum { LEFT = 80, RIGHT = 930, TOP = 10, WIDTH = 960, BELOW = 26 };

struct plot {
    const struct history *history;
    double start, duration, highest, height;
};

/* Returns 1, 2 or 5 times a power of ten, such that about `count` steps cover the range. */
static double step_for(double range, double count) {
    const double power = pow(10, floor(log10(range / count)));
    const double factor = range / count / power;
    return power * (factor <= 1 ? 1 : factor <= 2 ? 2 : factor <= 5 ? 5 : 10);
}

static double x_of(const struct plot *plot, double time) {
    return LEFT + (RIGHT - LEFT) * fmin(fmax((time - plot->start) / plot->duration, 0), 1);
}

static double y_of(const struct plot *plot, double value) {
    return TOP + plot->height * (1 - value / plot->highest);
}

enum { MAX_TICKS = 12 };

static void print_time_axis(const struct plot *plot) {
    const double unit = plot->duration > 5 * 3600 ? 3600 : plot->duration > 5 * 60 ? 60 : 1;
    const double step = step_for(plot->duration / unit, 8);
    for (int tick = 0; tick < MAX_TICKS && tick * step * unit <= plot->duration; tick++)
        print("<text x=\"%.1f\" y=\"%.0f\" text-anchor=\"middle\">%g %s</text>\n",
              x_of(plot, plot->start + tick * step * unit), TOP + plot->height + 20, tick * step,
              unit > 60  ? "h"
              : unit > 1 ? "min"
                         : "s");
}

/* Opens a chart from 0 to at least `highest`. A size gets steps that are round in its unit. */
static struct plot begin_plot(const struct history *history, const char *label, double highest,
                              bool is_size) {
    struct plot plot = {history, history->moments[0].time, 0.001, 0, is_size ? 260 : 90};
    for (size_t index = 0; index < history->count; index++)
        plot.duration = fmax(plot.duration, history->moments[index].time - plot.start);
    const double unit = pow(1024, floor(log2(highest) / 10));
    const double step = unit * step_for(highest / unit, is_size ? 6 : 2);
    const double steps = ceil(highest / step);
    plot.highest = steps * step;

    print("<svg viewBox=\"0 0 %d %.0f\" role=\"img\" aria-label=\"%s\">\n", WIDTH,
          TOP + plot.height + BELOW, label);
    for (int tick = 0; tick < MAX_TICKS && tick <= steps; tick++) {
        const double y = y_of(&plot, tick * step);
        print("<line x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/>", LEFT, RIGHT, y, y);
        print("<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">", LEFT - 8, y + 4);
        if (is_size)
            print("%s</text>\n", size_text(tick * step).text);
        else
            print("%g</text>\n", tick * step);
    }
    print_time_axis(&plot);
    return plot;
}

/* Draws the lowest and highest value of each column, so that a long log loses no spike. */
static void print_series(const struct plot *plot, enum series series, const char *colour) {
    const struct moment *moment = plot->history->moments, *end = moment + plot->history->count;
    print("<path stroke=\"var(--%s)\" d=\"", colour);
    for (bool is_joined = false; moment < end;) {
        const double x = round(x_of(plot, moment->time));
        double low = NAN, high = NAN;
        do {
            low = fmin(low, moment->values[series]);
            high = fmax(high, moment->values[series]);
        } while (++moment < end && round(x_of(plot, moment->time)) == x);
        if (!isnan(low))
            print("%c%.0f %.1fV%.1f", is_joined ? 'L' : 'M', x, y_of(plot, low), y_of(plot, high));
        is_joined = !isnan(low);
    }
    print("\"/>\n");
}

void print_charts(const struct history *history) {
    print("<section><h2>Memory over time</h2>\n");
    if (history->count < 2) {
        print(
            "<p>There is only one report. PHALLOC_STATS=NAME.jsonl with PHALLOC_STATS_INTERVAL=1s "
            "writes a log.</p></section>\n");
        return;
    }
    print_legend((const char *[]){"orange", "Resident", "blue", "Allocated", "green",
                                  "Empty, and kept for reuse", NULL});
    struct plot plot = begin_plot(history, "Memory over time", fmax(history->peak, 1024), true);
    print_series(&plot, RETAINED, "green");
    print_series(&plot, ALLOCATED, "blue");
    print_series(&plot, RESIDENT, "orange");
    print(
        "</svg>\n<h3>Locality of size</h3>\n<p>At 1, the program allocates the same sizes that it "
        "frees. There is a gap where it did not do both.</p>\n");
    plot = begin_plot(history, "Locality of size over time", 1, false);
    print_series(&plot, LOCALITY, "pink");
    print("</svg></section>\n");
}
