#include "lib/base/report_sink.h"

#include "lib/os/core/syscall.h"
#include "lib/os/file/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

/* Enough of a path to recognise it. */
enum { SHOWN_BYTES = 256 };

/* Uses the kernel's copy of the path, because programs overwrite argv[0] to set their title. */
const char *ph_program_name(void) {
    const char *file = (const char *)getauxval(AT_EXECFN);
    return file == NULL ? "" : basename(file);
}

static void note_outcome(struct ph_sink *sink, int error) {
    if (error != 0 && error != sink->last_error) {
        struct ph_output line;
        ph_warning_begin(&line, ph_stderr_find());
        ph_print(&line, "cannot write %s to ", sink->variable);
        ph_print_escaped(&line, sink->path.name, strlen(sink->path.name), SHOWN_BYTES);
        ph_print(&line, ": %s", ph_path_failure(&sink->path, error));
        ph_warning_end(&line);
    }
    sink->last_error = error;
}

static struct ph_file_version version_of(const char *name) {
    struct statx status;
    if (statx(AT_FDCWD, name, 0, STATX_BASIC_STATS, &status) != 0 || !S_ISREG(status.stx_mode) ||
        status.stx_size == 0)
        return (struct ph_file_version){0};
    return (struct ph_file_version){status.stx_ino, status.stx_size, status.stx_mtime.tv_sec,
                                    status.stx_mtime.tv_nsec};
}

void ph_sink_prepare(struct ph_sink *sink, const char *variable,
                     const struct ph_destination *destination) {
    ph_stderr_keep();
    sink->variable = variable;
    sink->is_file = destination->kind == PH_DESTINATION_FILE;
    if (!sink->is_file)
        return;
    ph_path_prepare(&sink->path, destination->path, ph_options.home);
    note_outcome(sink, ph_path_check(&sink->path, getpid()));
    sink->last_seen = version_of(sink->path.name);
}

bool ph_sink_holds_anothers_report(struct ph_sink *sink) {
    if (!sink->is_file || ph_path_expand(&sink->path, getpid()) != 0)
        return false;
    const struct ph_file_version version = version_of(sink->path.name);
    return version.size != 0 && memcmp(&version, &sink->last_seen, sizeof version) != 0;
}

static enum ph_report_format format_of(const char *name) {
    const char *dot = strrchr(name, '.');
    const struct ph_text extension = {dot, dot ? strlen(dot) : 0};
    if (dot && ph_text_is(extension, ".json"))
        return PH_REPORT_JSON;
    if (dot && ph_text_is(extension, ".jsonl"))
        return PH_REPORT_JSON_LINE;
    return dot && ph_text_is(extension, ".prom") ? PH_REPORT_PROMETHEUS : PH_REPORT_TEXT;
}

static int write_and_close(int descriptor, enum ph_report_format format, ph_report_writer *writer) {
    if (descriptor < 0)
        return errno;
    const int error = writer(format, descriptor);
    return close(descriptor) != 0 && error == 0 ? errno : error;
}

static int write_file(struct ph_sink *sink, ph_report_writer *writer) {
    const int error = ph_path_expand(&sink->path, getpid());
    if (error != 0)
        return error;
    const char *name = sink->path.name;
    const enum ph_report_format format = format_of(name);
    if (format == PH_REPORT_JSON_LINE && sink->may_append)
        return write_and_close(ph_open_log(name), format, writer);
    const int file = sink->is_repeated ? ph_open_temporary(name, sink->temporary) : -1;
    if (file >= 0)
        return ph_finish_temporary(name, sink->temporary, write_and_close(file, format, writer));
    return write_and_close(ph_open_replacing(name), format, writer);
}

void ph_sink_deliver(struct ph_sink *sink, ph_report_writer *writer) {
    if (!sink->is_file) {
        writer(PH_REPORT_TEXT, ph_stderr_find());
        return;
    }
    note_outcome(sink, write_file(sink, writer));
    sink->last_seen = version_of(sink->path.name);
}

bool ph_sink_begin_line(struct ph_sink *sink, struct ph_output *line) {
    int descriptor = sink->is_file ? -ph_path_expand(&sink->path, ph_process_id()) : 0;
    if (descriptor == 0)
        descriptor = sink->is_file ? ph_open_appending(sink->path.name) : ph_stderr_find();
    if (sink->is_file)
        note_outcome(sink, descriptor < 0 ? -descriptor : 0);
    if (descriptor >= 0)
        ph_warning_begin(line, descriptor);
    return descriptor >= 0;
}

void ph_sink_end_line(const struct ph_sink *sink, struct ph_output *line) {
    ph_warning_end(line);
    if (sink->is_file)
        PH_RAW_SYSCALL(SYS_close, (uintptr_t)line->descriptor);
}
