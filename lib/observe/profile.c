#include "lib/observe/profile.h"

#include "lib/base/report_sink.h"
#include "lib/heap/space/hooks.h"
#include "lib/observe/pprof.h"
#include "lib/os/process/background.h"
#include "policies/arithmetic.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

/* A peak is worth a profile if it passes the last such by an eighth, and by at least this. */
#define MIN_RISE (4 * PH_MIB)

static struct ph_sink sink;
static _Atomic uint64_t next_peak = UINT64_MAX;

/* Serialises the writing of profiles. fork does not wait for this lock. */
static struct ph_lock lock = PH_LOCK_INIT(PH_RANK_REPORT);
static void *_Atomic writer; /* the thread pointer of its holder */
static bool has_finished;

static int write_to(enum ph_report_format format, int descriptor) {
    (void)format;
    return ph_pprof_write(descriptor);
}

/* In place of a descriptor: the destination that PHALLOC_PROFILE names. */
enum { TO_SINK = INT_MIN };

/* Writes a profile and releases the lock. No signal handler or cancellation can come between. */
static int write_and_unlock(int descriptor, bool is_last) {
    const int saved_errno = errno;
    int cancel_state = 0, error = 0;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    writer = __builtin_thread_pointer();

    if (descriptor != TO_SINK)
        error = ph_pprof_write(descriptor);
    else if (!has_finished)
        ph_sink_deliver(&sink, write_to);
    has_finished |= is_last;

    writer = NULL;
    ph_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    errno = saved_errno;
    return error;
}

int ph_profile_write(int descriptor) {
    if (!ph_options.sample)
        return ENOTSUP;
    if (descriptor < 0)
        return EBADF;
    ph_lock(&lock);
    return write_and_unlock(descriptor, false);
}

static void deliver(void) {
    ph_lock(&lock);
    write_and_unlock(TO_SINK, false);
}

void ph_profile_finish(void) {
    if (!sink.is_file)
        return;
    ph_lock(&lock);
    write_and_unlock(TO_SINK, true);
}

static struct ph_background_job on_signal = {.run = deliver};

static void request_profile(int number) {
    (void)number;
    ph_background_request(&on_signal);
}

/* A peak is written by the thread that reaches it, since the process may be about to be killed. */
static void take_sample(void *block, size_t request, uint64_t weight, const void *caller) {
    if (writer == __builtin_thread_pointer())
        return;
    const uint64_t live = ph_tally_add(block, request, weight, caller);
    if (PH_LIKELY(live < next_peak) || ph_skips_locking || !ph_try_lock(&lock))
        return;
    next_peak = live + ph_max(live / 8, MIN_RISE);
    write_and_unlock(TO_SINK, false);
}

/* Another thread may have been in the middle of a profile. */
static void start_in_child(void) {
    ph_lock_reset(&lock);
    writer = NULL;
}

void ph_profile_prepare(void) {
    if (!ph_options.sample)
        return;
    pthread_atfork(NULL, NULL, start_in_child);
    if (ph_options.profile.kind == PH_DESTINATION_NONE)
        return;
    ph_sink_prepare(&sink, "PHALLOC_PROFILE", &ph_options.profile);
    sink.is_repeated = ph_options.profile_peaks || ph_options.profile_signal != 0;
    if (ph_options.profile_peaks)
        next_peak = MIN_RISE;
    if (ph_options.profile_signal == 0)
        return;
    ph_background_add(&on_signal);
    sigaction(ph_options.profile_signal,
              &(struct sigaction){.sa_handler = request_profile, .sa_flags = SA_RESTART}, NULL);
}

void ph_profile_start(void) {
    if (ph_options.sample) {
        ph_stacks_start();
        ph_hooks.sample = take_sample;
        ph_hooks.sample_resized = ph_tally_resize;
        ph_hooks.sample_ended = ph_tally_remove;
    }
}
