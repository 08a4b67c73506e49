/*
 * The file of a persistent heap: opening, I/O, holes and mapping. It survives the program closing
 * our descriptor. Functions that return an int give 0 or an errno value, and none changes errno.
 */
#pragma once

#include "lib/os/file/descriptor.h"

#include <limits.h>

struct ph_file {
    struct ph_kept_fd descriptor;
    struct ph_kept_fd direct; /* the same file with O_DIRECT, opened on first use */
    bool writable, lacks_direct_io;
    /* The fields from here to `lock_files` belong to file_lock.h. */
    bool keeps_lock_descriptors;                      /* a mapping is not trusted to hold a lock */
    bool descriptors_hold_locks, mappings_hold_locks; /* found by a probe */
    uint32_t owner, group, mode;
    uint64_t lock_device;            /* the device of its lock files; 0 if it uses none */
    uint64_t first_brief_lock;       /* of the two that readers share (file_lock.h) */
    struct ph_kept_fd lock_files[2]; /* those locks' lock files; only for a writer */
    char path[PATH_MAX];             /* absolute */
    char temporary_path[PATH_MAX];   /* a new file's name until it is published, or empty */
};

/* Fails with EINVAL if the path is not a regular file. */
int ph_file_open(struct ph_file *file, const char *path, bool writable);
/* Closes the file, and removes it if it is temporary and was not published. */
void ph_file_close(struct ph_file *file);
/* Reopens the file if the program has closed our descriptor. ESTALE: the file is gone. */
int ph_file_ensure_open(struct ph_file *file);
/* Replaces the descriptor, which on overlayfs goes on mapping the lower file after a copy-up. */
int ph_file_follow_copy_up(struct ph_file *file);
/* Returns a new descriptor for the file, with locks of its own, or minus an error number. */
int ph_file_reopen(const struct ph_file *file, unsigned flags);
/* Keeps a duplicate of a descriptor from ph_file_reopen. */
int ph_file_keep_descriptor(const struct ph_file *file, struct ph_kept_fd *kept, int descriptor);

/* Creates an empty temporary file beside `path`, which only its owner can open. */
int ph_file_create_temporary(struct ph_file *file, const char *path);
/* Renames a temporary file to its path. EEXIST: another file has that path, and keeps it. */
int ph_file_publish(struct ph_file *file);
/*
 * Makes the file's name durable. If its directory cannot be opened (after chroot, or with no free
 * descriptor), syncs the file system instead, and a failure only clears `reached`.
 */
int ph_file_sync_directory(const struct ph_file *file, bool *reached);

/* ENODATA: the file ends before the range does. */
int ph_file_read(const struct ph_file *file, uint64_t offset, void *bytes, size_t size);
int ph_file_write(const struct ph_file *file, uint64_t offset, const void *bytes, size_t size);
/*
 * Writes with O_DIRECT where the file system allows. Offset, address and size are page-aligned.
 * Nobody may have the range mapped, since the kernel does not keep direct and cached I/O coherent.
 */
int ph_file_write_direct(struct ph_file *file, uint64_t offset, const void *bytes, size_t size);
/* Starts writing a range out, so that a later sync has less to wait for. */
void ph_file_start_writeback(const struct ph_file *file, uint64_t offset, size_t size);
int ph_file_sync(const struct ph_file *file);
/*
 * Keeps an error that an earlier process never collected from failing this one's first sync. On
 * FUSE, a kill during fallocate leaves one. Call it before reading: it may drop the cached pages.
 */
void ph_file_clear_old_error(const struct ph_file *file);
void ph_file_read_ahead(const struct ph_file *file, uint64_t offset, size_t size);
/* Returns how many bytes from `offset` are known to be a hole; UINT64_MAX if all the rest is. */
uint64_t ph_file_hole_length(const struct ph_file *file, uint64_t offset);
/* Returns how many bytes from `offset` precede the next hole; UINT64_MAX if that is unknown. */
uint64_t ph_file_data_length(const struct ph_file *file, uint64_t offset);
/* Whether touching a mapped hole may take room in the file system, even to read it. */
bool ph_file_fills_touched_holes(const struct ph_file *file);
/* Allocates disk blocks for the range's holes, if the file system can. */
int ph_file_allocate(const struct ph_file *file, uint64_t offset, uint64_t size);
/* Frees the range's disk blocks, if the file system can. */
void ph_file_punch_hole(const struct ph_file *file, uint64_t offset, uint64_t size);

struct ph_file_size {
    uint64_t length, occupied;
};
int ph_file_get_size(const struct ph_file *file, struct ph_file_size *size);
/* Makes the file at least `length` bytes long. */
int ph_file_extend(const struct ph_file *file, uint64_t length);
/* Returns the size beyond which a write would raise SIGXFSZ. */
uint64_t ph_file_size_limit(void);
/* Returns the size of the whole file system, or UINT64_MAX if that is unknown. */
uint64_t ph_file_system_capacity(const struct ph_file *file);

/* Maps part of the file at `address`. EEXIST: the address is taken and `replace` is not set. */
int ph_file_map_private(const struct ph_file *file, uint64_t offset, void *address, size_t size,
                        bool replace);

/* Returns a random number that in practice never repeats, in any process. */
uint64_t ph_unique_number(void);
