/* A report sink: the file or standard error that an option names at start-up, written later. */
#pragma once

#include "lib/base/options.h"
#include "lib/base/path.h"
#include "lib/os/core/output.h"

enum ph_report_format { PH_REPORT_TEXT, PH_REPORT_JSON, PH_REPORT_JSON_LINE, PH_REPORT_PROMETHEUS };

/* A sink is too large for a stack. Its user serialises calls on it. */
struct ph_sink {
    const char *variable; /* for messages */
    bool is_file;
    int last_error; /* of the last attempt to write; each failure is reported once */
    /* The sink's user may set these two. */
    bool may_append;  /* a file whose name ends in .jsonl is a log */
    bool is_repeated; /* each report replaces the file atomically */
    struct ph_path path;
    struct ph_file_version {
        uint64_t inode, size;
        int64_t changed_seconds, changed_nanoseconds;
    } last_seen; /* at start-up or after this process's last delivery; zero if there was no file */
    char temporary[PATH_MAX];
};

/*
 * Resolves a destination at start-up, before the program can change its directory or standard
 * error. Warns in one line if the destination cannot be written.
 */
void ph_sink_prepare(struct ph_sink *sink, const char *variable,
                     const struct ph_destination *destination);

/* Writes one report to a descriptor. Returns 0 or an errno value. */
typedef int ph_report_writer(enum ph_report_format format, int descriptor);

/* Writes a report, in the format that the path's ending names, or one line on why it cannot. */
void ph_sink_deliver(struct ph_sink *sink, ph_report_writer *writer);

/* Whether another process has written the file since this one started, or last wrote it. */
bool ph_sink_holds_anothers_report(struct ph_sink *sink);

/*
 * These append a line that starts with "phalloc: ". They take no lock and are not cancellation
 * points. The first warns and returns false if the file cannot be opened.
 */
bool ph_sink_begin_line(struct ph_sink *sink, struct ph_output *line);
void ph_sink_end_line(const struct ph_sink *sink, struct ph_output *line);

/* Returns the program's name for a report. The name may hold any bytes. */
const char *ph_program_name(void);
