/* Redirects the functions of libc's that pass the kernel what it will not show, or only slowly. */
#pragma once

/* libc's syscall(). */
typedef long ph_syscall_function(long number, ...);

/* Call it once, while the process has one thread. */
void ph_watch_libc_calls(void);
