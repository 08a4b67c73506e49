#include "lib/observe/statistics.h"

#include "lib/observe/report.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/background.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

static struct ph_sink sink;

/* Serialises reports to the sink. fork does not wait for this lock. */
static struct ph_lock lock = PH_LOCK_INIT(PH_RANK_REPORT);
static enum ph_occasion occasion;
static struct ph_class_tally last_tallies[PH_CLASS_END];

static void gather(struct ph_report *report, const struct ph_class_tally *before) {
    report->program = ph_program_name();
    report->pid = getpid();
    report->time = ph_read_clock(CLOCK_REALTIME);
    ph_heap_count(&report->counters, report->classes.counts);
    report->classes.sample = ph_options.sample;
    if (ph_options.sample)
        ph_tally_copy_classes(report->classes.tallies);
    report->locality = ph_locality(before, report->classes.tallies);
}

int ph_statistics_write(enum ph_report_format format, int descriptor) {
    struct ph_report report = {.occasion = PH_ON_CALL};
    gather(&report, NULL);
    return ph_report_write(&report, format, descriptor);
}

static int write_delivery(enum ph_report_format format, int descriptor) {
    struct ph_report report = {.occasion = occasion};
    gather(&report, occasion == PH_ON_INTERVAL ? last_tallies : NULL);
    memcpy(last_tallies, report.classes.tallies, sizeof last_tallies);
    return ph_report_write(&report, format, descriptor);
}

/* Writes a report, unless the one at exit has been written, which a later one could spoil. */
static void deliver(enum ph_occasion now) {
    ph_lock(&lock);
    if (occasion != PH_AT_EXIT) {
        occasion = now;
        ph_sink_deliver(&sink, write_delivery);
    }
    ph_unlock(&lock);
}

static void deliver_on_interval(void) {
    deliver(PH_ON_INTERVAL);
}

/* The background thread may have been in the middle of a delivery. */
static void start_in_child(void) {
    ph_lock_reset(&lock);
}

void ph_statistics_prepare(void) {
    static struct ph_background_job job;
    if (ph_options.stats.kind == PH_DESTINATION_NONE)
        return;
    ph_sink_prepare(&sink, "PHALLOC_STATS", &ph_options.stats);
    sink.may_append = true;
    if (!ph_options.stats_interval)
        return;
    sink.is_repeated = true;
    pthread_atfork(NULL, NULL, start_in_child);
    job = (struct ph_background_job){.run = deliver_on_interval,
                                     .interval = ph_options.stats_interval};
    ph_background_add(&job);
    if (sink.is_file)
        deliver(PH_AT_START);
}

void ph_statistics_finish(void) {
    if (ph_options.stats.kind != PH_DESTINATION_NONE)
        deliver(PH_AT_EXIT);
}
