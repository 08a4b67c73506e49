/* Warnings, running out of memory and aborting, through the handlers that a program may replace. */
#include "shim/libgc/internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *give_nothing(PH_IGNORED size_t size) {
    return NULL;
}

static void print_warning(char *format, gc_word argument) {
    (void)fprintf(stderr, format, argument);
}

static void print_last_words(const char *message) {
    if (message != NULL)
        (void)fprintf(stderr, "%s\n", message);
}

PH_DEFINE_SETTING(gc_oom_handler *, oom_fn, give_nothing)

static _Atomic(gc_warning_handler *) warning_handler = print_warning;

gc_abort_handler *GC_on_abort = print_last_words;
PH_DEFINE_ACCESSORS(gc_abort_handler *, abort_func, GC_on_abort)

void GC_set_warn_proc(gc_warning_handler *handler) {
    warning_handler = handler;
}

gc_warning_handler *GC_get_warn_proc(void) {
    return warning_handler;
}

void GC_ignore_warn_proc(PH_IGNORED char *format, PH_IGNORED gc_word argument) {}

/* The handler gets the size without its padding. It may throw, as Nix's does. */
void *ph_libgc_out_of_memory(size_t size) {
    PH_LIBGC_WARN("Out of Memory! Heap size: %lu MiB. Returning NULL!", GC_get_heap_size() >> 20);
    return GC_oom_fn(size - (GC_all_interior_pointers && size - 1 < SIZE_MAX - 1));
}

void ph_libgc_abort(const char *message) {
    GC_get_abort_func()(message);
    abort();
}

void GC_abort_on_oom(void) {
    (void)fputs("Insufficient memory for the allocation\n", stderr);
    GC_get_abort_func()(NULL);
    exit(EXIT_FAILURE);
}

static atomic_int log_descriptor = STDERR_FILENO;

void GC_set_log_fd(int descriptor) {
    log_descriptor = descriptor;
}

/* Uses no stream, since a stopped thread may hold its lock. */
#define DEFINE_PRINTER(name, descriptor)                              \
    void GC_##name(const char *format, ...) {                         \
        char text[1024];                                              \
        va_list arguments;                                            \
        va_start(arguments, format);                                  \
        int length = vsnprintf(text, sizeof text, format, arguments); \
        va_end(arguments);                                            \
        if (length > 0)                                               \
            (void)!write(descriptor, text, strlen(text));             \
    }

DEFINE_PRINTER(printf, STDOUT_FILENO)
DEFINE_PRINTER(err_printf, STDERR_FILENO)
DEFINE_PRINTER(log_printf, log_descriptor)
