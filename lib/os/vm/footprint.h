/* How much memory the process uses, and how much it may use. */
#pragma once

#include "lib/os/file/descriptor.h"

/* Returns the least of the machine's memory and the limits of the process's control groups. */
size_t ph_memory_limit(void);

/* Returns the resident bytes that no file backs, or SIZE_MAX without /proc. Keeps `statm` open. */
size_t ph_anonymous_bytes(struct ph_kept_fd *statm);
