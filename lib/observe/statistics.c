#include "lib/observe/statistics.h"

#include "lib/heap/heap.h"
#include "lib/observe/path.h"
#include "lib/os/descriptor.h"
#include "lib/os/output.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Enough of a path to recognise it. */
enum { SHOWN_BYTES = 256 };

/* Static, since exit() may be called on the smallest of stacks. */
static struct ph_path path;

/* From the kernel's copy of the path: argv[0] is overwritten by programs that set their title. */
static const char *program_name(void) {
    const char *file = (const char *)getauxval(AT_EXECFN);
    return file == NULL ? "" : basename(file);
}

int ph_statistics_write(enum ph_report_format format, int descriptor) {
    struct ph_report report = {.program = program_name(), .pid = getpid()};
    ph_heap_count(&report.counters);
    return ph_report_write(&report, format, descriptor);
}

void ph_statistics_prepare(const struct ph_destination *destination) {
    ph_stderr_hold();
    if (destination->kind == PH_DESTINATION_FILE)
        ph_path_prepare(&path, destination->path);
}

static enum ph_report_format format_of(const char *name) {
    const char *extension = strrchr(name, '.');
    bool is_json =
        extension != NULL && ph_text_is((struct ph_text){extension, strlen(extension)}, ".json");
    return is_json ? PH_REPORT_JSON : PH_REPORT_TEXT;
}

static int write_file(void) {
    int error = ph_path_expand(&path, getpid());
    if (error != 0)
        return error;
    int descriptor = ph_open_replacing(path.name);
    if (descriptor < 0)
        return errno;
    error = ph_statistics_write(format_of(path.name), descriptor);
    return close(descriptor) != 0 && error == 0 ? errno : error;
}

static void warn_of_failure(int error) {
    struct ph_output line;
    ph_warning_begin(&line, ph_stderr_find());
    ph_print(&line, "cannot write PHALLOC_STATS to ");
    ph_print_escaped(&line, path.name, strlen(path.name), SHOWN_BYTES);
    ph_print(&line, ": %s", strerror(error));
    ph_warning_end(&line);
}

void ph_statistics_deliver(const struct ph_destination *destination) {
    if (destination->kind == PH_DESTINATION_STDERR) {
        ph_statistics_write(PH_REPORT_TEXT, ph_stderr_find());
        return;
    }
    int error = write_file();
    if (error != 0)
        warn_of_failure(error);
}
