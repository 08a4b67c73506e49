/* A heap's file. Functions that return an int give 0 or an errno value, and none changes errno. */
#pragma once

#include "lib/os/descriptor.h"

#include <limits.h>

struct ph_disk {
    struct ph_kept descriptor;
    struct ph_kept uncached; /* the same file, once it is wanted */
    bool writable, must_cache;
    /* For file_lock.h. */
    bool keeps_lock_descriptors;                      /* a mapping is not trusted to hold a lock */
    bool descriptors_hold_locks, mappings_hold_locks; /* as a probe has found */
    uint32_t owner, group, mode;
    uint64_t lock_device;     /* that has its lock files; 0 if it uses none */
    uint64_t tried_lock;      /* the one that ph_disk_try_lock takes */
    struct ph_kept lock_file; /* of that lock, for a writer */
    char path[PATH_MAX];      /* absolute */
    char draft[PATH_MAX];     /* the name that a new file has until it is whole; or empty */
};

/* EINVAL: it is not a regular file. */
int ph_disk_open(struct ph_disk *disk, const char *path, bool writable);
/* Removes a draft that was not published. */
void ph_disk_close(struct ph_disk *disk);
/* Opens the file again if the program has closed our descriptor. ESTALE: it is gone. */
int ph_disk_regain(struct ph_disk *disk);
/* On overlayfs a descriptor goes on mapping the lower file after a copy-up. This takes a new one.
 */
int ph_disk_follow_copy_up(struct ph_disk *disk);
/* The same file afresh, with locks of its own; or minus the error number. */
int ph_disk_reopen(const struct ph_disk *disk, unsigned flags);
/* ph_keep, for such a descriptor. */
int ph_disk_keep(const struct ph_disk *disk, struct ph_kept *kept, int descriptor);

/* Makes an empty file, for its owner alone, beside `path`. */
int ph_disk_draft(struct ph_disk *disk, const char *path);
/* Gives it that path. EEXIST: another file has it, and keeps it. */
int ph_disk_publish(struct ph_disk *disk);
/*
 * Makes the file's name durable. If its directory cannot be opened, as after chroot or with no
 * descriptor left, that takes a sync of the whole file system, whose failure is no error.
 */
int ph_disk_sync_directory(const struct ph_disk *disk, bool *reached);

/* ENODATA: the file ends before the range does. */
int ph_disk_read(const struct ph_disk *disk, uint64_t offset, void *bytes, size_t size);
int ph_disk_write(const struct ph_disk *disk, uint64_t offset, const void *bytes, size_t size);
/*
 * The same, but round the kernel's cache where the file system allows. All three are whole pages,
 * and nobody has the range mapped: the kernel does not promise to keep the two ways coherent.
 */
int ph_disk_write_uncached(struct ph_disk *disk, uint64_t offset, const void *bytes, size_t size);
/* Has the disk start on what was written, so that a sync has less to wait for. */
void ph_disk_hurry(const struct ph_disk *disk, uint64_t offset, size_t size);
int ph_disk_sync(const struct ph_disk *disk);
/* Has the kernel start to read it. */
void ph_disk_expect(const struct ph_disk *disk, uint64_t offset, size_t size);
/* How many bytes from here are known to be a hole; UINT64_MAX if all the rest is. */
uint64_t ph_disk_hole_at(const struct ph_disk *disk, uint64_t offset);
/* How many bytes from here have no known hole; UINT64_MAX if that cannot be told. */
uint64_t ph_disk_data_at(const struct ph_disk *disk, uint64_t offset);
/* Whether touching a mapped hole may take room in the file system, even to read it. */
bool ph_disk_fills_touched_holes(const struct ph_disk *disk);
/* Gives the range's holes blocks of their own, where the file system can. */
int ph_disk_fill(const struct ph_disk *disk, uint64_t offset, uint64_t size);
/* Gives the range's blocks back, where the file system can. */
void ph_disk_punch(const struct ph_disk *disk, uint64_t offset, uint64_t size);

struct ph_disk_size {
    uint64_t length, occupied;
};
int ph_disk_measure(const struct ph_disk *disk, struct ph_disk_size *size);
/* Never shortens it. */
int ph_disk_lengthen(const struct ph_disk *disk, uint64_t length);
/* The longest file that this process may write without a signal. */
uint64_t ph_disk_longest(void);
/* Of the whole file system; UINT64_MAX if that is not known. */
uint64_t ph_disk_capacity(const struct ph_disk *disk);

/* A private mapping. EEXIST: the address is taken, unless `replace` is set. */
int ph_disk_map(const struct ph_disk *disk, uint64_t offset, void *address, size_t size,
                bool replace);

/* Zeroed memory in place of part of such a mapping. */
int ph_disk_map_zeroes(void *address, size_t size);

/* Never the same twice, in any process. */
uint64_t ph_unique_number(void);
