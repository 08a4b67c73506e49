/* Sorts the lines of a log by process, and keeps of each only what the page needs. */
#include "cli/report/report.h"

#include <math.h>

double number_at(const json_t *object, const char *name) {
    return json_number_value(json_object_get(object, name));
}

static void replace(char **kept, const char *text) {
    free(*kept);
    *kept = need(strdup(text));
}

/* Returns a report's process. Each "start" begins a new one, since process ids are reused. */
static struct history *history_of(struct log *log, const json_t *report) {
    const long pid = lround(number_at(report, "pid"));
    const char *occasion = json_string_value(json_object_get(report, "occasion"));
    const bool is_new = occasion && strcmp(occasion, "start") == 0;
    for (size_t index = log->count; index-- > 0 && !is_new;)
        if (log->histories[index].pid == pid)
            return &log->histories[index];
    struct history *history = PUSH(log->histories, log->count);
    history->pid = pid;
    replace(&history->program, json_string_value(json_object_get(report, "program")));
    return history;
}

static void add_report(struct log *log, const json_t *report, const char *text) {
    struct history *history = history_of(log, report);
    const json_t *heap = json_object_get(report, "heap");
    const bool has_locality = json_is_number(json_object_get(report, "locality"));
    const struct moment moment = {
        number_at(report, "time"),
        {[RESIDENT] = number_at(heap, "resident_bytes"),
         [ALLOCATED] = number_at(heap, "allocated_bytes"),
         [RETAINED] = number_at(heap, "retained_bytes"),
         [LOCALITY] = has_locality ? number_at(report, "locality") : NAN},
    };
    *PUSH(history->moments, history->count) = moment;
    replace(&history->latest, text);
    const double resident = moment.values[RESIDENT], allocated = moment.values[ALLOCATED];
    if (!history->at_peak || resident > history->peak ||
        (resident == history->peak && allocated > history->allocated_at_peak)) {
        history->peak = resident;
        history->allocated_at_peak = allocated;
        replace(&history->at_peak, text);
    }
    log->last_writer = (size_t)(history - log->histories);
}

bool log_add(struct log *log, const char *text) {
    json_t *report = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);
    const bool is_report =
        json_is_number(json_object_get(json_object_get(report, "heap"), "resident_bytes")) &&
        json_is_number(json_object_get(report, "pid")) &&
        json_is_number(json_object_get(report, "time")) &&
        json_is_string(json_object_get(report, "program"));
    if (is_report)
        add_report(log, report, text);
    json_decref(report);
    return is_report;
}

/* The last writer may be only a shell or make, so every process that overlaps it is a candidate. */
const struct history *log_choose(const struct log *log, long pid) {
    const struct history *chosen = NULL;
    for (size_t index = 0; index < log->count; index++) {
        const struct history *each = &log->histories[index];
        const double since = log->histories[log->last_writer].moments[0].time;
        const bool is_recent =
            index == log->last_writer || each->moments[each->count - 1].time > since;
        if (pid ? each->pid == pid : is_recent && (!chosen || each->peak > chosen->peak))
            chosen = each;
    }
    return chosen;
}
