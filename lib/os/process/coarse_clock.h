/* A clock that is cheap enough for every slow path, since it normally needs no system call. */
#pragma once

#include <stdint.h>

/* Returns the time of ph_now, less up to one tick of the kernel's timer. Safe under any lock. */
uint64_t ph_coarse_now(void);
