/*
 * Descriptors in a process whose descriptors belong to someone else.
 *
 * A program may close any of them and open a data file under the same number. So one that phalloc
 * keeps is a duplicate with a high number, is closed by exec, and is recognised by its file.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It starts zeroed, which is closed. These three go round libc and keep errno. */
struct ph_kept_fd {
    int number;
    bool is_known;
    /* The time of birth tells a file from a later one that was given the same inode number. */
    struct ph_file_identity {
        uint64_t device_major, device_minor, inode;
        int64_t born_seconds, born_nanoseconds;
    } identity;
};

/* Duplicates a descriptor. False if that fails. */
bool ph_kept_fd_dup(struct ph_kept_fd *kept, int descriptor);
bool ph_kept_fd_is_open(const struct ph_kept_fd *kept);
void ph_kept_fd_close(struct ph_kept_fd *kept);

/* From now on the file is recognised without its time of birth. */
static inline void ph_kept_fd_ignore_birth_time(struct ph_kept_fd *kept) {
    kept->identity.born_seconds = kept->identity.born_nanoseconds = 0;
}

/*
 * Call at start-up, since by its exit a program may have closed standard error (coreutils do). A
 * forked child closes the duplicate, so that a daemon does not keep its launcher's pipe open.
 */
void ph_stderr_keep(void);

/* A descriptor that is still open on the file that ph_stderr_keep saw, or -1. Do not close it. */
int ph_stderr_find(void);

/*
 * Creates or empties a file for writing; -1 with errno on failure. Processes that write to one
 * path take turns until they close it, so that the file holds one whole report.
 */
int ph_open_replacing(const char *path);

/* The same, but it adds to the file. */
int ph_open_log(const char *path);

/*
 * Creates a DRAFT beside a file that is regular or absent, and stores its name in PATH_MAX bytes.
 * -1 if that cannot be done. Finishing puts it in the file's place in one step, or removes it if
 * `error` is not 0, and returns 0 or an errno value.
 */
int ph_open_temporary(const char *path, char *draft);
int ph_finish_temporary(const char *path, const char *draft, int error);

/* Creates a file or adds to it, round libc. A descriptor, or minus the error number. */
int ph_open_appending(const char *path);

/* The bytes of a regular file, or NULL. No descriptor stays open. */
const void *ph_map_whole_file(const char *path, size_t *size);
void ph_unmap_whole_file(const void *bytes, size_t size);
