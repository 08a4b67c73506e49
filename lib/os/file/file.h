/* A heap's file. Functions that return an int give 0 or an errno value, and none changes errno. */
#pragma once

#include "lib/os/file/descriptor.h"

#include <limits.h>

struct ph_file {
    struct ph_kept_fd descriptor;
    struct ph_kept_fd uncached; /* the same file, once it is wanted */
    bool writable, lacks_direct_io;
    /* For file_lock.h. */
    bool keeps_lock_descriptors;                      /* a mapping is not trusted to hold a lock */
    bool descriptors_hold_locks, mappings_hold_locks; /* as a probe has found */
    uint32_t owner, group, mode;
    uint64_t lock_device;        /* that has its lock files; 0 if it uses none */
    uint64_t brief_lock;         /* the one that ph_file_try_brief_lock takes */
    struct ph_kept_fd lock_file; /* of that lock, for a writer */
    char path[PATH_MAX];         /* absolute */
    char draft[PATH_MAX];        /* the name that a new file has until it is whole; or empty */
};

/* EINVAL: it is not a regular file. */
int ph_file_open(struct ph_file *disk, const char *path, bool writable);
/* Removes a draft that was not published. */
void ph_file_close(struct ph_file *disk);
/* Opens the file again if the program has closed our descriptor. ESTALE: it is gone. */
int ph_file_ensure_open(struct ph_file *disk);
/* On overlayfs a descriptor goes on mapping the lower file after a copy-up. This takes a new one.
 */
int ph_file_follow_copy_up(struct ph_file *disk);
/* The same file afresh, with locks of its own; or minus the error number. */
int ph_file_reopen(const struct ph_file *disk, unsigned flags);
/* ph_kept_fd_dup, for such a descriptor. */
int ph_file_keep_descriptor(const struct ph_file *disk, struct ph_kept_fd *kept, int descriptor);

/* Makes an empty file, for its owner alone, beside `path`. */
int ph_file_create_temporary(struct ph_file *disk, const char *path);
/* Gives it that path. EEXIST: another file has it, and keeps it. */
int ph_file_publish(struct ph_file *disk);
/*
 * Makes the file's name durable. If its directory cannot be opened, as after chroot or with no
 * descriptor left, that takes a sync of the whole file system, whose failure is no error.
 */
int ph_file_sync_directory(const struct ph_file *disk, bool *reached);

/* ENODATA: the file ends before the range does. */
int ph_file_read(const struct ph_file *disk, uint64_t offset, void *bytes, size_t size);
int ph_file_write(const struct ph_file *disk, uint64_t offset, const void *bytes, size_t size);
/*
 * The same, but round the kernel's cache where the file system allows. All three are whole pages,
 * and nobody has the range mapped: the kernel does not promise to keep the two ways coherent.
 */
int ph_file_write_direct(struct ph_file *disk, uint64_t offset, const void *bytes, size_t size);
/* Has the disk start on what was written, so that a sync has less to wait for. */
void ph_file_start_writeback(const struct ph_file *disk, uint64_t offset, size_t size);
int ph_file_sync(const struct ph_file *disk);
/* Has the kernel start to read it. */
void ph_file_read_ahead(const struct ph_file *disk, uint64_t offset, size_t size);
/* How many bytes from here are known to be a hole; UINT64_MAX if all the rest is. */
uint64_t ph_file_hole_length(const struct ph_file *disk, uint64_t offset);
/* How many bytes from here have no known hole; UINT64_MAX if that cannot be told. */
uint64_t ph_file_data_length(const struct ph_file *disk, uint64_t offset);
/* Whether touching a mapped hole may take room in the file system, even to read it. */
bool ph_file_fills_touched_holes(const struct ph_file *disk);
/* Gives the range's holes blocks of their own, where the file system can. */
int ph_file_allocate(const struct ph_file *disk, uint64_t offset, uint64_t size);
/* Gives the range's blocks back, where the file system can. */
void ph_file_punch_hole(const struct ph_file *disk, uint64_t offset, uint64_t size);

struct ph_file_size {
    uint64_t length, occupied;
};
int ph_file_get_size(const struct ph_file *disk, struct ph_file_size *size);
/* Never shortens it. */
int ph_file_extend(const struct ph_file *disk, uint64_t length);
/* The longest file that this process may write without a signal. */
uint64_t ph_file_size_limit(void);
/* Of the whole file system; UINT64_MAX if that is not known. */
uint64_t ph_file_system_capacity(const struct ph_file *disk);

/* A private mapping. EEXIST: the address is taken, unless `replace` is set. */
int ph_file_map_private(const struct ph_file *disk, uint64_t offset, void *address, size_t size,
                        bool replace);

/* Zeroed memory in place of part of such a mapping. */
int ph_file_map_zeroes(void *address, size_t size);

/* Never the same twice, in any process. */
uint64_t ph_unique_number(void);
