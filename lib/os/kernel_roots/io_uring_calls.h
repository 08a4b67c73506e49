/*
 * Shows the mirror (io_uring_mirror.h) each ring that the program enters through a library. Call
 * these once, while the process has one thread.
 */
#pragma once

/* Watches the rings that are made and entered by libc's syscall, and mapped by its mmap. */
void ph_io_uring_watch_libc(void);

/* Watches those of a shared liburing, which bypasses libc, if it is loaded by now. */
void ph_io_uring_watch_liburing(void);
