/* Warnings, running out of memory and aborting, through the handlers that a program may replace. */
#include "shim/libgc/internal.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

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
static _Atomic(gc_abort_handler *) abort_handler = print_last_words;

void GC_set_warn_proc(gc_warning_handler *handler) {
    warning_handler = handler;
}

gc_warning_handler *GC_get_warn_proc(void) {
    return warning_handler;
}

void GC_ignore_warn_proc(PH_IGNORED char *format, PH_IGNORED gc_word argument) {}

void GC_set_abort_func(gc_abort_handler *handler) {
    abort_handler = handler;
}

gc_abort_handler *GC_get_abort_func(void) {
    return abort_handler;
}

/* The handler may throw, as Nix's does. */
void *ph_libgc_out_of_memory(size_t size) {
    PH_LIBGC_WARN("Out of Memory! Heap size: %lu MiB. Returning NULL!", GC_get_heap_size() >> 20);
    return GC_oom_fn(size);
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
