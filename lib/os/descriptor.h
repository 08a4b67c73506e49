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
struct ph_kept {
    int number;
    bool is_known;
    /* The time of birth tells a file from a later one that was given the same inode number. */
    struct ph_identity {
        uint64_t device_major, device_minor, inode;
        int64_t born_seconds, born_nanoseconds;
    } identity;
};

/* Duplicates a descriptor. False if that fails. */
bool ph_keep(struct ph_kept *kept, int descriptor);
bool ph_kept_is_open(const struct ph_kept *kept);
void ph_kept_close(struct ph_kept *kept);

/* From now on the file is recognised without its time of birth. */
static inline void ph_kept_ignore_birth(struct ph_kept *kept) {
    kept->identity.born_seconds = kept->identity.born_nanoseconds = 0;
}

/*
 * Call at start-up, since by its exit a program may have closed standard error (coreutils do). A
 * forked child closes the duplicate, so that a daemon does not keep its launcher's pipe open.
 */
void ph_stderr_hold(void);

/* A descriptor that is still open on the file that ph_stderr_hold saw, or -1. Do not close it. */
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
int ph_open_draft(const char *path, char *draft);
int ph_finish_draft(const char *path, const char *draft, int error);

/* Creates a file or adds to it, round libc. A descriptor, or minus the error number. */
int ph_open_appending(const char *path);

/* The bytes of a regular file, or NULL. No descriptor stays open. */
const void *ph_file_map(const char *path, size_t *size);
void ph_file_unmap(const void *bytes, size_t size);
