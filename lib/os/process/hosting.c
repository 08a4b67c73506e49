#include "lib/os/process/hosting.h"

#include "lib/os/core/clock.h"
#include "lib/os/process/processors.h"

/* Longer than an idle processor takes to wake. It doubles for as long as the threads do run. */
#define MIN_PATIENCE (100 * PH_MICROSECOND)
#define MAX_PATIENCE (800 * PH_MICROSECOND)

/* Since the last look. */
static bool has_been_held_up(struct ph_task *thread) {
    const bool wants_to_run = atomic_load(&thread->running) && !atomic_load(&thread->is_resting);
    const uint64_t before = thread->time_used;
    thread->time_used = wants_to_run ? ph_thread_cpu_time(thread->id) : UINT64_MAX;
    return wants_to_run && thread->time_used == before;
}

static void invite(struct ph_task *thread) {
    if (!thread->is_hosted && has_been_held_up(thread)) {
        thread->is_hosted = true;
        ph_set_affinity(thread->id, PH_AFFINITY_HERE);
    }
}

static void send_back(struct ph_task *thread) {
    if (thread->is_hosted && atomic_load(&thread->running))
        ph_set_affinity(thread->id, PH_AFFINITY_ELSEWHERE);
    thread->is_hosted = false;
}

void ph_host_while(struct ph_task *threads, size_t count, atomic_uint *word, unsigned value) {
    for (size_t index = 0; index < count; index++)
        threads[index].time_used = UINT64_MAX;
    for (uint64_t patience = MIN_PATIENCE; atomic_load(word) == value;
         patience = ph_min(2 * patience, MAX_PATIENCE)) {
        for (size_t index = 0; index < count; index++)
            invite(&threads[index]);
        ph_futex_wait_for(word, value, patience);
    }
    for (size_t index = 0; index < count; index++)
        send_back(&threads[index]);
}

void ph_rest_while(struct ph_task *thread, atomic_uint *word, unsigned value) {
    atomic_store(&thread->is_resting, true);
    ph_futex_wait(word, value);
    atomic_store(&thread->is_resting, false);
}

void ph_host_to_end(struct ph_task *threads, size_t count) {
    /* One that has been woken cannot say so before it runs. */
    for (size_t index = 0; index < count; index++)
        atomic_store(&threads[index].is_resting, false);
    for (size_t index = 0; index < count; index++) {
        ph_host_while(&threads[index], 1, &threads[index].running, 1);
        ph_task_join(&threads[index]);
    }
}
