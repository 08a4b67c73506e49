/*
 * Numbered locks on a heap's file. Functions that return an int give 0 or an errno value: EAGAIN if
 * someone else has the lock, and ENOLCK if no lock can be had that is sure to exclude others.
 *
 * The program may close any descriptor, and a forked child shares them all. So a lock that must
 * last is held by a mapping, which ends with the process or at exec.
 *
 * That is not enough everywhere. A mapping on overlayfs holds the underlying file and not the one
 * that was locked, a FUSE server may grant every lock, and gVisor may lack locks on single bytes.
 * There each lock is also taken on an empty LOCK FILE in /dev/shm, where a mapping does hold it. A
 * descriptor keeps the lock on the heap's own file too, for processes that have another /dev/shm.
 * Where no lock file can be had, that descriptor is enough if a probe shows that it excludes
 * others.
 */
#pragma once

#include "lib/os/file/file.h"

/* A lock that is held. It starts zeroed, which is none. */
struct ph_file_lock {
    void *mapping;
    /* The rest is used only where a mapping of the heap's file is not trusted. */
    void *lock_file; /* a mapping of that, or of a roll (roll.h) */
    struct ph_kept_fd descriptor;
    uint64_t lock;
    bool is_exclusive;
    bool needs_descriptor; /* nothing else holds the lock */
};

/* Finds out whether a file that was just opened needs lock files. The rest needs this. */
int ph_file_prepare_locks(struct ph_file *disk, uint64_t brief_lock);

enum ph_file_lock_mode {
    PH_FILE_LOCK_EXCLUSIVE, /* fails at once, and is not passed to a forked child */
    PH_FILE_LOCK_SHARED,    /* waits, and a forked child has it too */
};
int ph_file_lock_acquire(const struct ph_file *disk, uint64_t lock, enum ph_file_lock_mode claim,
                         struct ph_file_lock *token);
/* For a token that is held alone: takes its lock again if the program has closed its descriptor. */
int ph_file_lock_renew(const struct ph_file *disk, struct ph_file_lock *token);
/* Zeroes the token, which it may be already. */
void ph_file_lock_release(struct ph_file_lock *token);
/* The same in a forked child, for a token that its parent has alone and keeps. */
void ph_file_lock_disown(struct ph_file_lock *token);

static inline bool ph_file_lock_is_held(const struct ph_file_lock *token) {
    return token->mapping;
}

/* Takes `brief_lock` alone for a short while, without a token. It shuts out our own tokens too. */
int ph_file_try_brief_lock(struct ph_file *disk);
void ph_file_release_brief_lock(const struct ph_file *disk);

/* Whether any token is known to hold it. */
bool ph_file_is_locked(const struct ph_file *disk, uint64_t lock);

bool ph_file_has_lock_file(const struct ph_file *disk, uint64_t lock);
/* Unless it is locked. */
void ph_file_remove_lock_file(const struct ph_file *disk, uint64_t lock);
