#include "lib/os/process/processors.h"

#include "lib/os/core/clock.h"
#include "lib/os/core/syscall.h"
#include "lib/os/process/sandbox.h"

#include <sched.h>

/* Long enough to stop or release some dozens of threads. */
#define LONGEST_STAND_BY (500 * PH_MICROSECOND)
/* A longer one may have given a whole slice to another process. Few may do that. */
enum { REST_PER_STAND_BY = 32 };

static cpu_set_t allowed;
static size_t count = 1;
static bool may_place;

void ph_processors_refresh(void) {
    may_place = false;
    if (ph_sandbox_is_self_imposed())
        return;
    CPU_ZERO(&allowed);
    const long result =
        PH_RAW_SYSCALL(SYS_sched_getaffinity, 0, sizeof allowed, (uintptr_t)&allowed);
    /* EINVAL: there are more than the set holds. */
    count = result > 0 ? (size_t)CPU_COUNT(&allowed) : result == -EINVAL ? CPU_SETSIZE : 1;
    /* A service's filter may well kill for sched_setaffinity. */
    may_place = result > 0 && count > 1 && ph_sandbox_allows(PH_FACILITY_AFFINITY);
}

size_t ph_processor_count(void) {
    return count;
}

void ph_set_affinity(int task, enum ph_set_affinity place) {
    unsigned here = 0;
    if (!may_place || PH_RAW_SYSCALL(SYS_getcpu, (uintptr_t)&here) != 0)
        return;
    cpu_set_t set = allowed;
    if (place == PH_AFFINITY_HERE) {
        CPU_ZERO(&set);
        CPU_SET(here, &set);
    } else {
        CPU_CLR(here, &set);
    }
    PH_RAW_SYSCALL(SYS_sched_setaffinity, (uintptr_t)task, sizeof set, (uintptr_t)&set);
}

bool ph_yield_to_task(uint64_t *since) {
    static uint64_t rests_until;
    const uint64_t now = ph_now();
    if (!may_place || now < rests_until)
        return false;
    *since = *since ? *since : now;
    PH_RAW_SYSCALL(SYS_sched_yield, 0);
    const uint64_t end = ph_now();
    if (end - *since >= LONGEST_STAND_BY)
        rests_until = end + ph_min(REST_PER_STAND_BY * (end - *since), PH_SECOND);
    return true;
}
