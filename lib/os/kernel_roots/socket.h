/* Questions about one of the program's sockets. Helper tasks may ask them. */
#pragma once

#include "lib/os/core/syscall.h"

#include <stdbool.h>
#include <sys/socket.h>

/* An option of SOL_SOCKET. False if the descriptor is no socket, or lacks that option. */
static inline bool ph_socket_option(int descriptor, int name, void *value, socklen_t size) {
    return PH_RAW_SYSCALL(SYS_getsockopt, (uintptr_t)descriptor, SOL_SOCKET, (uintptr_t)name,
                          (uintptr_t)value, (uintptr_t)&size) == 0;
}
