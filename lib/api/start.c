/*
 * What the library does when a process starts and exits. The heap needs neither to work.
 *
 * Start-up comes before every other initialiser, so that our fork handlers are the first to be
 * registered. They then lock the heap after all other handlers have run, and unlock it before any
 * runs again, and those handlers may allocate. It even comes before libc's initialiser, so environ
 * is not set yet.
 */
#include "lib/base/option_checks.h"
#include "lib/compact/compact.h"
#include "lib/gc/collector.h"
#include "lib/gc/probation/probation.h"
#include "lib/heap/heap.h"
#include "lib/heap/idle.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/route.h"
#include "lib/leaks/leaks.h"
#include "lib/mark/mark_pause.h"
#include "lib/observe/profile.h"
#include "lib/observe/statistics.h"
#include "lib/os/core/output.h"
#include "lib/os/file/descriptor.h"
#include "lib/os/kernel_roots/kernel_roots.h"
#include "lib/os/process/background.h"
#include "lib/os/process/sandbox.h"
#include "lib/os/process/sanitizer.h"
#include "lib/persist/program.h"

#include <errno.h>
#include <pthread.h>
#include <sys/auxv.h>

/*
 * The shared library is linked with -z initfirst. The static one becomes part of an executable,
 * where only .preinit_array runs ahead of the shared libraries. libtool defines PIC.
 */
#ifdef PIC
#define EARLIEST_SECTION ".init_array.00000"
#else
#define EARLIEST_SECTION ".preinit_array"
#endif

/* No PHALLOC_ variable is set. The features' code is then skipped, which saves page faults. */
static bool is_plain = true;

static void start_collector(void) {
    ph_collector_open_log();
    if (ph_option_awaiting_collector(&ph_options))
        ph_stderr_keep();
    if (ph_options.gc != PH_GC_OFF) {
        ph_sandbox_init();
        ph_kernel_roots_start();
    }
    if (ph_options.gc == PH_GC_COLLECT) {
        ph_probation_start();
        ph_collector_start();
    }
    if (ph_options.finds_leaks) {
        ph_pause_start();
        ph_leaks_start();
        ph_hooks.note = ph_leaks_on_allocation;
    }
}

/* libc allocates the new thread's tables, which must outlive any heap that malloc is routed to. */
static void restart_background(void) {
    struct ph_cache *route = ph_route_suspend();
    ph_background_restart();
    ph_route_resume(route);
}

static void start_with_features(void) {
    ph_options_check(&ph_options);
    ph_profile_start();
    ph_heap_configure();
    ph_heap_guard_fork();
    ph_statistics_prepare();
    ph_profile_prepare();
    ph_idle_prepare();
    if (ph_options.persist.length) {
        ph_sandbox_init();
        ph_program_start();
    }
    if (ph_options.compact)
        ph_compact_start();
    start_collector();
    if (ph_background_start())
        pthread_atfork(NULL, NULL, restart_background);
}

static void warn_if_collector_was_awaited(void) {
    const char *name = ph_option_awaiting_collector(&ph_options);
    if (!name || ph_collector_is_started())
        return;
    struct ph_output line;
    ph_warning_begin(&line, ph_stderr_find());
    ph_print(&line, "%s had no effect: nothing started the collector, as PHALLOC_GC=collect does",
             name);
    ph_warning_end(&line);
}

static void finish_features(void) {
    warn_if_collector_was_awaited();
    ph_statistics_finish();
    ph_profile_finish();
    if (ph_malloc_heap)
        ph_program_finish();
    if (ph_options.gc == PH_GC_COLLECT)
        ph_probation_finish();
    ph_leaks_finish();
}

static void start(int argument_count, char **arguments, char **environment) {
    (void)argument_count;
    (void)arguments;
    ph_sanitizer_start_runtime();
    int saved_errno = errno;

    /* A setuid program must not write files or change its behaviour at its caller's wish. */
    is_plain = getauxval(AT_SECURE) || !ph_options_read(&ph_options, environment);
    if (is_plain)
        ph_heap_guard_fork();
    else
        start_with_features();

    errno = saved_errno;
}

__attribute__((used, section(EARLIEST_SECTION))) static void (*const start_entry)(int, char **,
                                                                                  char **) = start;

/* Runs after the program's atexit handlers and, by its priority, after its destructors. */
__attribute__((destructor(101))) static void finish(void) {
    if (ph_collector_is_started())
        ph_collector_finish();
    if (!is_plain)
        finish_features();
}
