/*
 * Descriptors for writing a report into a process whose descriptors belong to someone else.
 *
 * By the time a program exits it may have closed standard error (coreutils do) or opened a data
 * file under its number. So the original is duplicated at start-up and recognised by its file.
 */
#pragma once

#include <stddef.h>

/*
 * Call at start-up. The duplicate has a high number and is closed by exec and in a forked
 * child, so that a daemon does not keep its launcher's pipe open.
 */
void ph_stderr_hold(void);

/* A descriptor that is still open on the file that ph_stderr_hold saw, or -1. Do not close it. */
int ph_stderr_find(void);

/*
 * Creates or empties a file for writing; -1 with errno on failure. Processes that write to one
 * path take turns until they close it, so that the file holds one whole report.
 */
int ph_open_replacing(const char *path);

/* The bytes of a regular file, or NULL. No descriptor stays open. */
const void *ph_file_map(const char *path, size_t *size);
void ph_file_unmap(const void *bytes, size_t size);
