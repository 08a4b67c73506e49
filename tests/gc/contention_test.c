/* The marker process on a busy machine. */
#include "lib/gc/planner.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/process/processors.h"
#include "lib/os/process/sandbox.h"
#include "tests/heap/support/isolate.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

static cpu_set_t home, abroad, both;

/* The collector gets two processors, and this thread stays on the first. */
static void pin_to_home(void) {
    cpu_set_t allowed;
    REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (size_t number = 0; number < CPU_SETSIZE && !CPU_COUNT(&abroad); number++) {
        cpu_set_t *set = CPU_COUNT(&home) ? &abroad : &home;
        if (CPU_ISSET(number, &allowed))
            CPU_SET(number, set);
    }
    CPU_OR(&both, &home, &abroad);
    SKIP_UNLESS(CPU_COUNT(&abroad), "there is only one processor");
    SKIP_UNLESS(ph_sandbox_allows(PH_FACILITY_AFFINITY) &&
                    sched_setaffinity(0, sizeof both, &both) == 0,
                "the system does not let a task choose its processor");
    ph_processors_refresh();
    REQUIRE(sched_setaffinity(0, sizeof home, &home) == 0);
}

static void keep_abroad_busy(void *unused) {
    (void)unused;
    REQUIRE(sched_setaffinity(0, sizeof abroad, &abroad) == 0);
    for (;;)
        ph_now();
}

static _Atomic size_t worker_limit;

static void endless_job(void *context) {
    (void)context;
    for (;; ph_marker_process_yield())
        atomic_store(&worker_limit, ph_marker_process_worker_limit());
}

static struct ph_planner planner;

static void sample_until(size_t free_processors) {
    do {
        ph_sleep_for(PH_MILLISECOND);
        ph_planner_sample_processors(&planner);
    } while (ph_planner_free_processors(&planner) != free_processors);
}

ISOLATED_TEST(a_processor_that_another_process_keeps_busy_is_left_to_it_until_the_next_cycle) {
    pin_to_home();
    const pid_t rival = start_child(keep_abroad_busy, NULL);
    sample_until(1);
    /* The marker process inherits the rival's processor. */
    REQUIRE(sched_setaffinity(0, sizeof abroad, &abroad) == 0);
    REQUIRE(ph_marker_process_start(PH_MARKER_SHARES_MEMORY, endless_job, NULL));
    REQUIRE(sched_setaffinity(0, sizeof home, &home) == 0);
    sample_until(0);
    for (int assist = 0; assist < 20; assist++) {
        ph_marker_process_donate(ph_now() + PH_MILLISECOND, false);
        assert_in_range(atomic_load(&worker_limit), 0, 1);
    }
    REQUIRE(kill(rival, SIGKILL) == 0);
    ph_marker_process_stop();
    REQUIRE(sched_setaffinity(0, sizeof both, &both) == 0);
    ph_planner_reset_processors(&planner);
    sample_until(1);
}
