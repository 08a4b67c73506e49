/*
 * File systems for a FILE_TEST, in a mount namespace of its own. Each function but the last makes
 * the new mount the current directory, or skips the test.
 */
#pragma once

#include <stddef.h>

void enter_tmpfs(size_t bytes);

/* The file "heap", if there is one, moves to the lower layer. The upper is a tmpfs of that size. */
void enter_overlay(size_t bytes);

/* Its server grants every lock, since to the kernel it is the one process that asks for them all.
 */
void enter_fuse(void);

/* Gives this process an empty /dev/shm. `flags` are those of mount. */
void replace_shared_memory(unsigned long flags);
