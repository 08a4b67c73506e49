/*
 * Tells whether memory is short, in the process's control group or in the whole machine.
 *
 * Sandboxes forbid reading the kernel's figures. So one page is written and then advised MADV_FREE.
 * The kernel drops such a page only when it has to reclaim memory, and the page then reads as zero.
 */
#pragma once

#include <stdbool.h>

/* All zeroes at first. One thread at a time may use it. */
struct ph_pressure_sensor {
    volatile char *page;
};

/* Returns whether the kernel has had to reclaim the process's memory since the last call. */
bool ph_pressure_was_felt(struct ph_pressure_sensor *sensor);
