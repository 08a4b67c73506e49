#include "lib/base/outlet.h"

#include "lib/os/descriptor.h"
#include "lib/os/system_call.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Enough of a path to recognise it. */
enum { SHOWN_BYTES = 256 };

/* From the kernel's copy of the path: argv[0] is overwritten by programs that set their title. */
const char *ph_program_name(void) {
    const char *file = (const char *)getauxval(AT_EXECFN);
    return file == NULL ? "" : basename(file);
}

void ph_outlet_prepare(struct ph_outlet *outlet, const char *variable,
                       const struct ph_destination *destination) {
    ph_stderr_hold();
    outlet->variable = variable;
    outlet->is_file = destination->kind == PH_DESTINATION_FILE;
    if (outlet->is_file)
        ph_path_prepare(&outlet->path, destination->path);
}

static enum ph_report_format format_of(const char *name) {
    const char *extension = strrchr(name, '.');
    bool is_json =
        extension != NULL && ph_text_is((struct ph_text){extension, strlen(extension)}, ".json");
    return is_json ? PH_REPORT_JSON : PH_REPORT_TEXT;
}

static int write_file(struct ph_path *path, ph_report_writer *writer) {
    int error = ph_path_expand(path, getpid());
    if (error != 0)
        return error;
    int descriptor = ph_open_replacing(path->name);
    if (descriptor < 0)
        return errno;
    error = writer(format_of(path->name), descriptor);
    return close(descriptor) != 0 && error == 0 ? errno : error;
}

static void warn_of_failure(const struct ph_outlet *outlet, int error) {
    struct ph_output line;
    ph_warning_begin(&line, ph_stderr_find());
    ph_print(&line, "cannot write %s to ", outlet->variable);
    ph_print_escaped(&line, outlet->path.name, strlen(outlet->path.name), SHOWN_BYTES);
    /* strerror would take the locale's lock. */
    const char *description = strerrordesc_np(error);
    ph_print(&line, ": %s", description ? description : "Unknown error");
    ph_warning_end(&line);
}

void ph_outlet_deliver(struct ph_outlet *outlet, ph_report_writer *writer) {
    if (!outlet->is_file) {
        writer(PH_REPORT_TEXT, ph_stderr_find());
        return;
    }
    int error = write_file(&outlet->path, writer);
    if (error != 0)
        warn_of_failure(outlet, error);
}

bool ph_outlet_begin_line(struct ph_outlet *outlet, struct ph_output *line) {
    int descriptor = outlet->is_file ? -ph_path_expand(&outlet->path, ph_process_id()) : 0;
    if (descriptor == 0)
        descriptor = outlet->is_file ? ph_open_appending(outlet->path.name) : ph_stderr_find();
    if (descriptor >= 0) {
        ph_warning_begin(line, descriptor);
    } else if (outlet->is_file && !outlet->has_failed) {
        outlet->has_failed = true;
        warn_of_failure(outlet, -descriptor);
    }
    return descriptor >= 0;
}

void ph_outlet_end_line(const struct ph_outlet *outlet, struct ph_output *line) {
    ph_warning_end(line);
    if (outlet->is_file)
        PH_BARE_CALL(SYS_close, (uintptr_t)line->descriptor);
}
