/*
 * Protection keys. A page under a key looks readable in /proc, but a load from it faults in any
 * thread that lacks the right. Rights are a register, which a new task inherits.
 */
#pragma once

#include <stdint.h>

/* Gives this thread every right, and returns those that it had. */
uint64_t ph_protection_keys_grant_all(void);
void ph_protection_keys_restore(uint64_t rights);
