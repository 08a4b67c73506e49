/* For a linked library only: the loader itself drops LD_PRELOAD from a setuid program. */
#include "tests/shim/support.h"

#include <sys/auxv.h>

/* The kernel treats an exec with differing real and effective users as it does a setuid file. */
static void become_setuid(void) {
    enum { NOBODY = 65534 };
    if (setreuid(NOBODY, 0) != 0)
        skip_scenario();
}

SCENARIO_WITH(a_setuid_program_ignores_the_options, NO_CONTROL, "PHALLOC_LIMIT=16M", NULL) {
    CHECK((malloc(64 * MIB) != NULL) == (getauxval(AT_SECURE) != 0));
    restart_after(become_setuid);
    CHECK(getauxval(AT_SECURE));
}
