#include "lib/os/file/file_lock.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/output.h"
#include "lib/os/core/syscall.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#define LOCK_DIRECTORY "/dev/shm/"
/* The locks from here on are for probing. */
#define FIRST_PROBE_LOCK (UINT64_C(1) << 61)

/* Makes a call that may block, again after EINTR. Returns 0 or an errno value. */
static int call_retrying(long call, int descriptor, unsigned command, const struct flock *byte) {
    long result;
    do
        result = PH_SYSCALL(call, descriptor, command, byte);
    while (result == -EINTR);
    return result == -EACCES ? EAGAIN : (int)-result;
}

/* EINVAL: the system has no open file description locks. */
static int lock_byte(int descriptor, unsigned command, uint64_t number, short type) {
    const struct flock byte = {.l_type = type, .l_start = (off_t)number, .l_len = 1};
    return call_retrying(SYS_fcntl, descriptor, command, &byte);
}

static int lock_whole(int descriptor, unsigned operation) {
    return call_retrying(SYS_flock, descriptor, operation, NULL);
}

static bool is_byte_locked(const struct ph_file *file, uint64_t number) {
    struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)number, .l_len = 1};
    return call_retrying(SYS_fcntl, file->descriptor.number, F_OFD_GETLK, &byte) == 0 &&
           byte.l_type != F_UNLCK;
}

/* Keeps the descriptor's open file, and so its locks, once the descriptor is closed. */
static int hold_by_mapping(int descriptor, bool is_inherited, void **mapping) {
    const long result = PH_SYSCALL(SYS_mmap, 0, ph_page_size(), PROT_NONE, MAP_PRIVATE, descriptor);
    if (result < 0)
        return (int)-result;
    if (!is_inherited)
        PH_SYSCALL(SYS_madvise, result, ph_page_size(), MADV_DONTFORK);
    *mapping = (void *)result;
    return 0;
}

static void drop_mapping(void *mapping) {
    if (mapping)
        ph_unmap(mapping, ph_page_size());
}

/* Whether the file system passes calls on to another file system, or to a server. */
static bool is_stacked(const struct statfs *system) {
    return system->f_type == OVERLAYFS_SUPER_MAGIC || system->f_type == FUSE_SUPER_MAGIC;
}

static struct stat status_of(int descriptor) {
    struct stat status = {0};
    PH_SYSCALL(SYS_fstat, descriptor, &status);
    return status;
}

static int open_to_read(const char *path, unsigned flags) {
    return (int)PH_SYSCALL(SYS_openat, AT_FDCWD, path,
                           flags | O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, S_IRUSR);
}

/* Returns the device of the lock directory, which chroot can change, or 0 if it is unsuitable. */
static uint64_t find_lock_device(void) {
    struct statfs system = {0};
    struct stat status = {0};
    PH_SYSCALL(SYS_statfs, LOCK_DIRECTORY, &system);
    PH_SYSCALL(SYS_newfstatat, AT_FDCWD, LOCK_DIRECTORY, &status, 0);
    return is_stacked(&system) ? 0 : status.st_dev;
}

/*
 * Whether another descriptor's shared lock really excludes writers. A FUSE server may report a lock
 * and yet grant it again. Only a writer can find that out, or needs to.
 */
static bool is_enforced(const struct ph_file *file, const struct statfs *system, uint64_t number) {
    if (!is_byte_locked(file, number))
        return false;
    if (system->f_type != FUSE_SUPER_MAGIC || system->f_flags & ST_RDONLY)
        return true;
    const int error = lock_byte(file->descriptor.number, F_OFD_SETLK, number, F_WRLCK);
    if (!error)
        lock_byte(file->descriptor.number, F_OFD_SETLK, number, F_UNLCK);
    return error == EAGAIN;
}

static int probe_locks(struct ph_file *file, const struct statfs *system) {
    const uint64_t number = FIRST_PROBE_LOCK + ph_unique_number() % FIRST_PROBE_LOCK;
    const int descriptor = ph_file_reopen(file, 0);
    void *mapping = NULL;
    int error = descriptor < 0 ? -descriptor : lock_byte(descriptor, F_OFD_SETLK, number, F_RDLCK);
    file->descriptors_hold_locks = !error && is_enforced(file, system, number);
    if (!error)
        error = hold_by_mapping(descriptor, false, &mapping);
    ph_close(descriptor);
    file->mappings_hold_locks = !error && is_byte_locked(file, number);
    drop_mapping(mapping);
    return error == EINVAL ? 0 : error;
}

static struct ph_output lock_file_name(const struct ph_file *file, uint64_t number) {
    const struct ph_file_identity *id = &file->descriptor.identity;
    return ph_format(LOCK_DIRECTORY "phalloc-lock-%lu-%lu-%lu-%lu", id->device_major,
                     id->device_minor, id->inode, number);
}

/* Whoever can open a lock file can hold it, so only the heap's readers may. */
static int create_lock_file(const struct ph_file *file, const char *name) {
    const int descriptor = open_to_read(name, O_CREAT | O_EXCL);
    if (descriptor < 0)
        return descriptor;
    const struct stat status = status_of(descriptor);
    unsigned mode = S_IRUSR | (file->mode & (S_IRGRP | S_IROTH));
    /* A service's seccomp filter may kill for fchown, so it is called only when it is needed. */
    if (mode == (S_IRUSR | S_IRGRP) && status.st_gid != file->group &&
        PH_SYSCALL(SYS_fchown, descriptor, status.st_uid, file->group) != 0)
        mode = S_IRUSR;
    PH_SYSCALL(SYS_fchmod, descriptor, mode);
    if (!(mode & S_IROTH) && status.st_uid == 0 && file->owner != 0)
        PH_SYSCALL(SYS_fchown, descriptor, file->owner, -1);
    return descriptor;
}

/* Checks a lock file's owner, since any user could have created a file of that name first. */
static bool belongs_to_a_reader(const struct ph_file *file, int descriptor) {
    const struct stat status = status_of(descriptor);
    return status.st_uid == file->owner || status.st_uid == 0 || file->mode & S_IROTH ||
           (file->mode & S_IRGRP && status.st_gid == file->group) ||
           status.st_uid == (uid_t)PH_SYSCALL(SYS_geteuid, 0);
}

/* Returns a descriptor, or minus the error number. */
static int open_lock_file(const struct ph_file *file, uint64_t number, bool creates) {
    if (!file->lock_device || find_lock_device() != file->lock_device)
        return -ENOLCK;
    const struct ph_output name = lock_file_name(file, number);
    int descriptor;
    do {
        descriptor = open_to_read(name.buffer, O_NOFOLLOW);
        if (descriptor == -ENOENT && creates)
            descriptor = create_lock_file(file, name.buffer);
    } while (descriptor == -EEXIST);
    const bool is_transient =
        descriptor == -EMFILE || descriptor == -ENFILE || descriptor == -ENOMEM;
    if (is_transient || (descriptor >= 0 && belongs_to_a_reader(file, descriptor)))
        return descriptor;
    ph_close(descriptor);
    return -ENOLCK;
}

/* Ignores the lack of a lock file where the descriptor's own lock is known to work. */
static int unless_descriptor_suffices(const struct ph_file *file, int error) {
    return error == ENOLCK && file->descriptors_hold_locks ? 0 : error;
}

/*
 * Locks a result of open_lock_file. ESTALE: the file has been removed, so the lock means nothing.
 * Removal needs an exclusive lock, so a file that is locked and still linked stays linked.
 */
static int lock_if_linked(int descriptor, unsigned operation) {
    const int error = descriptor < 0 ? -descriptor : lock_whole(descriptor, operation);
    return error || status_of(descriptor).st_nlink ? error : ESTALE;
}

/* A child that was forked at this moment shares the descriptor, and must not keep its lock. */
static void unlock_and_close(int descriptor) {
    lock_whole(descriptor, LOCK_UN);
    ph_close(descriptor);
}

bool ph_file_has_lock_file(const struct ph_file *file, uint64_t number) {
    const int descriptor = open_lock_file(file, number, false);
    ph_close(descriptor);
    return descriptor >= 0;
}

void ph_file_remove_lock_file(const struct ph_file *file, uint64_t number) {
    const int descriptor = open_lock_file(file, number, false);
    if (descriptor < 0)
        return;
    if (lock_if_linked(descriptor, LOCK_EX | LOCK_NB) == 0)
        PH_SYSCALL(SYS_unlinkat, AT_FDCWD, lock_file_name(file, number).buffer, 0);
    unlock_and_close(descriptor);
}

static int take_lock_file(const struct ph_file *file, struct ph_file_lock *held) {
    int error;
    do {
        const int descriptor = open_lock_file(file, held->number, true);
        error = lock_if_linked(descriptor, held->is_exclusive ? LOCK_EX | LOCK_NB : LOCK_SH);
        if (!error)
            error = hold_by_mapping(descriptor, !held->is_exclusive, &held->lock_file);
        ph_close(descriptor);
    } while (error == ESTALE);
    return error;
}

/*
 * Locks the byte of the heap's file. Without byte locks, any shared lock becomes a shared flock of
 * the whole file. That excludes ph_file_try_brief_lock even if the lock file's name changes, as it
 * does when gVisor copies a file up.
 */
static int lock_own_file(const struct ph_file *file, int descriptor, struct ph_file_lock *held) {
    const int error = held->is_exclusive
                          ? lock_byte(descriptor, F_OFD_SETLK, held->number, F_WRLCK)
                          : lock_byte(descriptor, F_OFD_SETLKW, held->number, F_RDLCK);
    if (!file->keeps_lock_descriptors)
        return error;
    if (error == EINVAL)
        return held->is_exclusive ? 0 : lock_whole(descriptor, LOCK_SH);
    return error ? error : ph_file_keep_descriptor(file, &held->descriptor, descriptor);
}

int ph_file_lock_acquire(const struct ph_file *file, uint64_t number, enum ph_file_lock_mode mode,
                         struct ph_file_lock *held) {
    *held = (struct ph_file_lock){.number = number, .is_exclusive = mode == PH_FILE_LOCK_EXCLUSIVE};
    const int descriptor = ph_file_reopen(file, 0);
    int error = descriptor < 0 ? -descriptor : lock_own_file(file, descriptor, held);
    if (!error)
        error = hold_by_mapping(descriptor, !held->is_exclusive, &held->mapping);
    ph_close(descriptor);
    if (!error && file->keeps_lock_descriptors)
        error = unless_descriptor_suffices(file, take_lock_file(file, held));
    held->needs_descriptor = !file->mappings_hold_locks && !held->lock_file;
    if (error)
        ph_file_lock_release(held);
    return error;
}

/* The kept number may by now be another of our descriptors for the file, which serves as well. */
int ph_file_lock_renew(const struct ph_file *file, struct ph_file_lock *held) {
    if (file->mappings_hold_locks || !file->descriptors_hold_locks)
        return 0;
    int error = 0;
    if (!ph_kept_fd_is_open(&held->descriptor)) {
        const int descriptor = ph_file_reopen(file, 0);
        error = descriptor < 0 ? -descriptor
                               : ph_file_keep_descriptor(file, &held->descriptor, descriptor);
        ph_close(descriptor);
    }
    if (!error)
        error = lock_byte(held->descriptor.number, F_OFD_SETLK, held->number, F_WRLCK);
    return error == EAGAIN || held->needs_descriptor ? error : 0;
}

void ph_file_lock_disown(struct ph_file_lock *held) {
    ph_kept_fd_close(&held->descriptor);
    *held = (struct ph_file_lock){0};
}

void ph_file_lock_release(struct ph_file_lock *held) {
    drop_mapping(held->lock_file);
    drop_mapping(held->mapping);
    /* A child that was just forked may not have closed its copy of the descriptor yet. */
    if (held->is_exclusive && ph_kept_fd_is_open(&held->descriptor))
        lock_byte(held->descriptor.number, F_OFD_SETLK, held->number, F_UNLCK);
    ph_file_lock_disown(held);
}

static struct ph_kept_fd *kept_lock_file(struct ph_file *file, uint64_t number) {
    return &file->lock_files[number - file->first_brief_lock];
}

/* With its lock file kept open, a brief lock needs no free descriptor, path or privilege. */
static int keep_lock_file(struct ph_file *file, uint64_t number) {
    if (ph_kept_fd_is_open(kept_lock_file(file, number)))
        return 0;
    const int descriptor = open_lock_file(file, number, true);
    const bool is_kept = ph_kept_fd_dup(kept_lock_file(file, number), descriptor);
    ph_close(descriptor);
    return is_kept ? 0 : descriptor < 0 ? -descriptor : EMFILE;
}

int ph_file_prepare_locks(struct ph_file *file, uint64_t first_brief_lock) {
    file->first_brief_lock = first_brief_lock;
    struct statfs system = {0};
    PH_SYSCALL(SYS_fstatfs, file->descriptor.number, &system);
    int error = probe_locks(file, &system);
    if (error || (file->mappings_hold_locks && !is_stacked(&system)))
        return error;
    const struct stat status = status_of(file->descriptor.number);
    file->owner = status.st_uid;
    file->group = status.st_gid;
    file->mode = status.st_mode;
    file->keeps_lock_descriptors = true;
    file->lock_device = find_lock_device();
    error = file->lock_device ? 0 : ENOLCK;
    for (uint64_t index = 0; !error && file->writable && index < 2; index++)
        error = keep_lock_file(file, first_brief_lock + index);
    if (error)
        file->lock_device = 0;
    return unless_descriptor_suffices(file, error);
}

static int try_lock_file(struct ph_file *file, uint64_t number) {
    for (struct ph_kept_fd *kept = kept_lock_file(file, number);; ph_kept_fd_close(kept)) {
        int error = keep_lock_file(file, number);
        if (!error)
            error = lock_if_linked(kept->number, LOCK_EX | LOCK_NB);
        if (error != ESTALE)
            return error;
    }
}

int ph_file_try_brief_lock(struct ph_file *file, uint64_t number) {
    int error = lock_byte(file->descriptor.number, F_OFD_SETLK, number, F_WRLCK);
    if (error == EINVAL)
        error = lock_whole(file->descriptor.number, LOCK_EX | LOCK_NB);
    if (error || !file->lock_device)
        return error;
    error = unless_descriptor_suffices(file, try_lock_file(file, number));
    if (error)
        ph_file_release_brief_lock(file, number);
    return error;
}

void ph_file_release_brief_lock(struct ph_file *file, uint64_t number) {
    if (ph_kept_fd_is_open(kept_lock_file(file, number)))
        lock_whole(kept_lock_file(file, number)->number, LOCK_UN);
    if (lock_byte(file->descriptor.number, F_OFD_SETLK, number, F_UNLCK) == EINVAL)
        lock_whole(file->descriptor.number, LOCK_UN);
}

bool ph_file_is_locked(const struct ph_file *file, uint64_t number) {
    if (is_byte_locked(file, number))
        return true;
    const int descriptor = open_lock_file(file, number, false);
    if (descriptor < 0)
        return false;
    const bool is_locked = lock_whole(descriptor, LOCK_EX | LOCK_NB) == EAGAIN;
    unlock_and_close(descriptor);
    return is_locked;
}
