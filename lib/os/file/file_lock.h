/*
 * Numbered locks on a heap's file, between processes. Each is a lock on one byte of the file.
 * Functions that return an int give 0 or an errno value: EAGAIN if someone else has the lock, and
 * ENOLCK if no lock can be had that is sure to exclude others.
 *
 * The program may close any descriptor, and a forked child shares them all. So a lasting lock is
 * held by a mapping of the open file, which ends with the process or at exec.
 *
 * A mapping is not enough everywhere. On overlayfs it holds the underlying file and not the one
 * that was locked, a FUSE server may grant every lock, and gVisor may lack byte locks. On those
 * systems each lock is also taken on an empty lock file in /dev/shm, where a mapping does hold it.
 * A descriptor keeps the lock on the heap's own file too, for processes that see another /dev/shm.
 * If no lock file can be had, that descriptor suffices provided a probe shows that it excludes
 * others.
 */
#pragma once

#include "lib/os/file/file.h"

/* A lock that this process holds. All zeroes means none. */
struct ph_file_lock {
    void *mapping;
    /* The rest is used only where a mapping of the heap's file is not trusted. */
    void *lock_file; /* a mapping of the lock file */
    struct ph_kept_fd descriptor;
    uint64_t number;
    bool is_exclusive;
    bool needs_descriptor; /* nothing else holds the lock */
};

/* Probes whether a newly opened file needs lock files. Call it before any function below. */
int ph_file_prepare_locks(struct ph_file *file, uint64_t first_brief_lock);

enum ph_file_lock_mode {
    PH_FILE_LOCK_EXCLUSIVE, /* fails at once if taken; a forked child does not inherit it */
    PH_FILE_LOCK_SHARED,    /* waits if taken; a forked child inherits it */
};
int ph_file_lock_acquire(const struct ph_file *file, uint64_t number, enum ph_file_lock_mode mode,
                         struct ph_file_lock *held);
/* Takes an exclusive lock again if the program has closed its descriptor. */
int ph_file_lock_renew(const struct ph_file *file, struct ph_file_lock *held);
/* Releases the lock, if any, and zeroes `held`. */
void ph_file_lock_release(struct ph_file_lock *held);
/* In a forked child: zeroes `held` without releasing the exclusive lock that the parent keeps. */
void ph_file_lock_disown(struct ph_file_lock *held);

static inline bool ph_file_lock_is_held(const struct ph_file_lock *held) {
    return held->mapping;
}

/*
 * Tries to exclude the readers, by taking `first_brief_lock` or the next exclusively. Only the
 * file's descriptor holds it, so keep it briefly. This process's own shared holds conflict too.
 */
int ph_file_try_brief_lock(struct ph_file *file, uint64_t number);
void ph_file_release_brief_lock(struct ph_file *file, uint64_t number);

/* Whether any process is known to hold the lock, which is not a brief one. */
bool ph_file_is_locked(const struct ph_file *file, uint64_t number);

bool ph_file_has_lock_file(const struct ph_file *file, uint64_t number);
/* Removes a lock's lock file, unless the lock is held. */
void ph_file_remove_lock_file(const struct ph_file *file, uint64_t number);
