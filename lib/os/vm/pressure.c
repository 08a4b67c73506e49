#include "lib/os/vm/pressure.h"

#include "lib/os/core/memory.h"

bool ph_pressure_was_felt(struct ph_pressure_sensor *sensor) {
    const bool was_armed = sensor->page;
    if (!was_armed)
        sensor->page = ph_map(ph_page_size());
    if (!sensor->page)
        return false;
    const bool was_dropped = !*sensor->page;
    if (was_dropped)
        *sensor->page = 1;
    /* Reading has marked the page as in use, which would keep it. The advice clears that mark. */
    ph_release_pages_lazily((void *)sensor->page, ph_page_size());
    return was_armed && was_dropped;
}
