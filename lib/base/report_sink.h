/* Where a report goes: a destination that an option names at start-up, and that is written later.
 */
#pragma once

#include "lib/base/options.h"
#include "lib/base/path.h"
#include "lib/os/core/output.h"

enum ph_report_format { PH_REPORT_TEXT, PH_REPORT_JSON, PH_REPORT_JSON_LINE, PH_REPORT_PROMETHEUS };

/* Too large for a stack. Its user serialises deliveries. */
struct ph_sink {
    const char *variable; /* for messages */
    bool is_file;
    int last_error; /* of the last attempt to write; a failure is told of once */
    /* Its user may set these two. */
    bool may_append;  /* a file whose name ends in .jsonl is a log */
    bool is_repeated; /* so a reader must never find half a report */
    struct ph_path path;
    struct ph_file_version {
        uint64_t inode, size;
        int64_t changed_seconds, changed_nanoseconds;
    } last_seen; /* at start-up or after this process's last delivery; zero if there was no file */
    char draft[PATH_MAX];
};

/*
 * At start-up: notes what the destination means before the program can change that, and says in
 * one line if it cannot be written.
 */
void ph_sink_prepare(struct ph_sink *sink, const char *variable,
                     const struct ph_destination *destination);

/* Returns 0 or an errno value. */
typedef int ph_report_writer(enum ph_report_format format, int descriptor);

/* Writes a report, in the format that the path's ending names, or one line on why it cannot. */
void ph_sink_deliver(struct ph_sink *sink, ph_report_writer *writer);

/* Whether another process has written the file since this one started, or last wrote it. */
bool ph_sink_holds_anothers_report(struct ph_sink *sink);

/*
 * For a log: adds a line that starts with "phalloc: ". It takes no lock and is no cancellation
 * point. False if the file cannot be opened, which one line says.
 */
bool ph_sink_begin_line(struct ph_sink *sink, struct ph_output *line);
void ph_sink_end_line(const struct ph_sink *sink, struct ph_output *line);

/* What a report calls the program. It may hold any bytes. */
const char *ph_program_name(void);
