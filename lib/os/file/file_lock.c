#include "lib/os/file/file_lock.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/output.h"
#include "lib/os/core/syscall.h"
#include "lib/os/file/proc.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#define HERE ((uintptr_t)AT_FDCWD)
#define LOCK_DIRECTORY "/dev/shm/"
/* The locks from here on are for probing. */
#define FIRST_SPARE_LOCK (UINT64_C(1) << 61)

/* For the calls that may wait: 0 or an errno value. */
static int call_patiently(long call, int descriptor, uintptr_t first, uintptr_t second) {
    long result;
    do
        result = PH_SYSCALL(call, (uintptr_t)descriptor, first, second);
    while (result == -EINTR);
    return result == -EACCES ? EAGAIN : (int)-result;
}

/* EINVAL: the system has no open file description locks. */
static int lock_byte(int descriptor, unsigned command, uint64_t lock, short type) {
    const struct flock byte = {.l_type = type, .l_start = (off_t)lock, .l_len = 1};
    return call_patiently(SYS_fcntl, descriptor, command, (uintptr_t)&byte);
}

static int lock_whole(int descriptor, unsigned operation) {
    return call_patiently(SYS_flock, descriptor, operation, 0);
}

static bool is_byte_locked(const struct ph_file *disk, uint64_t lock) {
    struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)lock, .l_len = 1};
    return call_patiently(SYS_fcntl, disk->descriptor.number, F_OFD_GETLK, (uintptr_t)&byte) == 0 &&
           byte.l_type != F_UNLCK;
}

/* Keeps the descriptor's open file, and so its locks, once the descriptor is closed. */
static int hold_by_mapping(int descriptor, bool is_inherited, void **mapping) {
    const long result =
        PH_SYSCALL(SYS_mmap, 0, ph_page_size(), PROT_NONE, MAP_PRIVATE, (uintptr_t)descriptor);
    if (result < 0)
        return (int)-result;
    if (!is_inherited)
        PH_SYSCALL(SYS_madvise, (uintptr_t)result, ph_page_size(), MADV_DONTFORK);
    *mapping = (void *)result;
    return 0;
}

static void drop_mapping(void *mapping) {
    if (mapping)
        ph_unmap(mapping, ph_page_size());
}

/* Whether it passes calls on to another file system, or to a server. */
static bool is_stacked(const struct statfs *system) {
    return system->f_type == OVERLAYFS_SUPER_MAGIC || system->f_type == FUSE_SUPER_MAGIC;
}

static struct stat status_of(int descriptor) {
    struct stat status = {0};
    PH_SYSCALL(SYS_fstat, (uintptr_t)descriptor, (uintptr_t)&status);
    return status;
}

static int open_to_read(const char *path, unsigned flags) {
    return (int)PH_SYSCALL(SYS_openat, HERE, (uintptr_t)path,
                           flags | O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, S_IRUSR);
}

/* The device that lock files are on now, which chroot can change; 0 if there is no fit one. */
static uint64_t find_lock_device(void) {
    struct statfs system = {0};
    struct stat status = {0};
    PH_SYSCALL(SYS_statfs, (uintptr_t)LOCK_DIRECTORY, (uintptr_t)&system);
    PH_SYSCALL(SYS_newfstatat, HERE, (uintptr_t)LOCK_DIRECTORY, (uintptr_t)&status, 0);
    return is_stacked(&system) ? 0 : status.st_dev;
}

/*
 * For a lock that another descriptor shares. A FUSE server may report it and yet grant it again,
 * which only a writer can find out. It makes no difference where nobody can write.
 */
static bool is_enforced(const struct ph_file *disk, const struct statfs *system, uint64_t lock) {
    if (!is_byte_locked(disk, lock))
        return false;
    if (system->f_type != FUSE_SUPER_MAGIC || system->f_flags & ST_RDONLY)
        return true;
    const int error = lock_byte(disk->descriptor.number, F_OFD_SETLK, lock, F_WRLCK);
    if (!error)
        lock_byte(disk->descriptor.number, F_OFD_SETLK, lock, F_UNLCK);
    return error == EAGAIN;
}

static int probe_locks(struct ph_file *disk, const struct statfs *system) {
    const uint64_t lock = FIRST_SPARE_LOCK + ph_unique_number() % FIRST_SPARE_LOCK;
    const int descriptor = ph_file_reopen(disk, 0);
    void *mapping = NULL;
    int error = descriptor < 0 ? -descriptor : lock_byte(descriptor, F_OFD_SETLK, lock, F_RDLCK);
    disk->descriptors_hold_locks = !error && is_enforced(disk, system, lock);
    if (!error)
        error = hold_by_mapping(descriptor, false, &mapping);
    ph_close(descriptor);
    disk->mappings_hold_locks = !error && is_byte_locked(disk, lock);
    drop_mapping(mapping);
    return error == EINVAL ? 0 : error;
}

static const char *name_lock_file(struct ph_output *name, const struct ph_file *disk,
                                  uint64_t lock) {
    const struct ph_file_identity *file = &disk->descriptor.identity;
    *name = (struct ph_output){.descriptor = -1};
    ph_print(name, LOCK_DIRECTORY "phalloc-lock-%lu-%lu-%lu-%lu", file->device_major,
             file->device_minor, file->inode, lock);
    return name->buffer;
}

/* Whoever can open a lock file can hold it, so only the heap's readers may. */
static int create_lock_file(const struct ph_file *disk, const char *name) {
    const int descriptor = open_to_read(name, O_CREAT | O_EXCL);
    if (descriptor < 0)
        return descriptor;
    const struct stat status = status_of(descriptor);
    unsigned mode = S_IRUSR | (disk->mode & (S_IRGRP | S_IROTH));
    /* A service's seccomp filter may kill for fchown, so it is called only when it is needed. */
    if (mode == (S_IRUSR | S_IRGRP) && status.st_gid != disk->group &&
        PH_SYSCALL(SYS_fchown, (uintptr_t)descriptor, status.st_uid, disk->group) != 0)
        mode = S_IRUSR;
    PH_SYSCALL(SYS_fchmod, (uintptr_t)descriptor, mode);
    if (!(mode & S_IROTH) && status.st_uid == 0 && disk->owner != 0)
        PH_SYSCALL(SYS_fchown, (uintptr_t)descriptor, disk->owner, (uintptr_t)-1);
    return descriptor;
}

/* Any user can take a lock file's name first. */
static bool belongs_to_a_reader(const struct ph_file *disk, int descriptor) {
    const struct stat status = status_of(descriptor);
    return status.st_uid == disk->owner || status.st_uid == 0 || disk->mode & S_IROTH ||
           (disk->mode & S_IRGRP && status.st_gid == disk->group) ||
           status.st_uid == (uid_t)PH_SYSCALL(SYS_geteuid, 0);
}

/* A descriptor, or minus the error number. */
static int open_lock_file(const struct ph_file *disk, uint64_t lock, bool creates) {
    if (!disk->lock_device || find_lock_device() != disk->lock_device)
        return -ENOLCK;
    struct ph_output name;
    int descriptor;
    do {
        descriptor = open_to_read(name_lock_file(&name, disk, lock), O_NOFOLLOW);
        if (descriptor == -ENOENT && creates)
            descriptor = create_lock_file(disk, name.buffer);
    } while (descriptor == -EEXIST);
    const bool may_pass = descriptor == -EMFILE || descriptor == -ENFILE || descriptor == -ENOMEM;
    if (may_pass || (descriptor >= 0 && belongs_to_a_reader(disk, descriptor)))
        return descriptor;
    ph_close(descriptor);
    return -ENOLCK;
}

/* Takes the result of locking a lock file. */
static int unless_descriptor_suffices(const struct ph_file *disk, int error) {
    return error == ENOLCK && disk->descriptors_hold_locks ? 0 : error;
}

/*
 * Takes the result of open_lock_file. ESTALE: the file has been removed, and the lock means
 * nothing. Removing needs an exclusive lock, so a file that is locked and has its name keeps it.
 */
static int lock_if_named(int descriptor, unsigned operation) {
    const int error = descriptor < 0 ? -descriptor : lock_whole(descriptor, operation);
    return error || status_of(descriptor).st_nlink ? error : ESTALE;
}

/* A child that was forked at this moment shares the descriptor, and must not keep its lock. */
static void unlock_and_close(int descriptor) {
    lock_whole(descriptor, LOCK_UN);
    ph_close(descriptor);
}

bool ph_file_has_lock_file(const struct ph_file *disk, uint64_t lock) {
    const int descriptor = open_lock_file(disk, lock, false);
    ph_close(descriptor);
    return descriptor >= 0;
}

void ph_file_remove_lock_file(const struct ph_file *disk, uint64_t lock) {
    const int descriptor = open_lock_file(disk, lock, false);
    if (descriptor < 0)
        return;
    struct ph_output name;
    if (lock_if_named(descriptor, LOCK_EX | LOCK_NB) == 0)
        PH_SYSCALL(SYS_unlinkat, HERE, (uintptr_t)name_lock_file(&name, disk, lock), 0);
    unlock_and_close(descriptor);
}

static int take_lock_file(const struct ph_file *disk, struct ph_file_lock *token) {
    int error;
    do {
        const int descriptor = open_lock_file(disk, token->lock, true);
        error = lock_if_named(descriptor, token->is_exclusive ? LOCK_EX | LOCK_NB : LOCK_SH);
        if (!error)
            error = hold_by_mapping(descriptor, !token->is_exclusive, &token->lock_file);
        ph_close(descriptor);
    } while (error == ESTALE);
    return error;
}

/*
 * Without locks on bytes, whoever shares any lock shares the whole file. That keeps
 * ph_file_try_brief_lock out even if the lock file's name changes, as it does when gVisor copies a
 * file up.
 */
static int lock_own_file(const struct ph_file *disk, int descriptor, struct ph_file_lock *token) {
    const int error = token->is_exclusive
                          ? lock_byte(descriptor, F_OFD_SETLK, token->lock, F_WRLCK)
                          : lock_byte(descriptor, F_OFD_SETLKW, token->lock, F_RDLCK);
    if (!disk->keeps_lock_descriptors)
        return error;
    if (error == EINVAL)
        return token->is_exclusive ? 0 : lock_whole(descriptor, LOCK_SH);
    return error ? error : ph_file_keep_descriptor(disk, &token->descriptor, descriptor);
}

int ph_file_lock_acquire(const struct ph_file *disk, uint64_t lock, enum ph_file_lock_mode claim,
                         struct ph_file_lock *token) {
    *token = (struct ph_file_lock){.lock = lock, .is_exclusive = claim == PH_FILE_LOCK_EXCLUSIVE};
    const int descriptor = ph_file_reopen(disk, 0);
    int error = descriptor < 0 ? -descriptor : lock_own_file(disk, descriptor, token);
    if (!error)
        error = hold_by_mapping(descriptor, !token->is_exclusive, &token->mapping);
    ph_close(descriptor);
    if (!error && disk->keeps_lock_descriptors)
        error = unless_descriptor_suffices(disk, take_lock_file(disk, token));
    token->needs_descriptor = !disk->mappings_hold_locks && !token->lock_file;
    if (error)
        ph_file_lock_release(token);
    return error;
}

/* The token's number may by now be another of our descriptors for the file, which serves as well.
 */
int ph_file_lock_renew(const struct ph_file *disk, struct ph_file_lock *token) {
    if (disk->mappings_hold_locks || !disk->descriptors_hold_locks)
        return 0;
    int error = 0;
    if (!ph_kept_fd_is_open(&token->descriptor)) {
        const int descriptor = ph_file_reopen(disk, 0);
        error = descriptor < 0 ? -descriptor
                               : ph_file_keep_descriptor(disk, &token->descriptor, descriptor);
        ph_close(descriptor);
    }
    if (!error)
        error = lock_byte(token->descriptor.number, F_OFD_SETLK, token->lock, F_WRLCK);
    return error == EAGAIN || token->needs_descriptor ? error : 0;
}

void ph_file_lock_disown(struct ph_file_lock *token) {
    ph_kept_fd_close(&token->descriptor);
    *token = (struct ph_file_lock){0};
}

void ph_file_lock_release(struct ph_file_lock *token) {
    drop_mapping(token->lock_file);
    drop_mapping(token->mapping);
    /* A child that was just forked may not have closed its copy of the descriptor yet. */
    if (token->is_exclusive && ph_kept_fd_is_open(&token->descriptor))
        lock_byte(token->descriptor.number, F_OFD_SETLK, token->lock, F_UNLCK);
    ph_file_lock_disown(token);
}

/* ph_file_try_brief_lock then needs no free descriptor, and works after chroot or setuid. */
static int keep_lock_file(struct ph_file *disk) {
    if (ph_kept_fd_is_open(&disk->lock_file))
        return 0;
    const int descriptor = open_lock_file(disk, disk->brief_lock, true);
    const bool is_kept = ph_kept_fd_dup(&disk->lock_file, descriptor);
    ph_close(descriptor);
    return is_kept ? 0 : descriptor < 0 ? -descriptor : EMFILE;
}

int ph_file_prepare_locks(struct ph_file *disk, uint64_t brief_lock) {
    disk->brief_lock = brief_lock;
    struct statfs system = {0};
    PH_SYSCALL(SYS_fstatfs, (uintptr_t)disk->descriptor.number, (uintptr_t)&system);
    int error = probe_locks(disk, &system);
    if (error || (disk->mappings_hold_locks && !is_stacked(&system)))
        return error;
    const struct stat status = status_of(disk->descriptor.number);
    disk->owner = status.st_uid;
    disk->group = status.st_gid;
    disk->mode = status.st_mode;
    disk->keeps_lock_descriptors = true;
    disk->lock_device = find_lock_device();
    error = !disk->lock_device ? ENOLCK : disk->writable ? keep_lock_file(disk) : 0;
    if (error)
        disk->lock_device = 0;
    return unless_descriptor_suffices(disk, error);
}

static int try_lock_file(struct ph_file *disk) {
    for (;; ph_kept_fd_close(&disk->lock_file)) {
        int error = keep_lock_file(disk);
        if (!error)
            error = lock_if_named(disk->lock_file.number, LOCK_EX | LOCK_NB);
        if (error != ESTALE)
            return error;
    }
}

int ph_file_try_brief_lock(struct ph_file *disk) {
    int error = lock_byte(disk->descriptor.number, F_OFD_SETLK, disk->brief_lock, F_WRLCK);
    if (error == EINVAL)
        error = lock_whole(disk->descriptor.number, LOCK_EX | LOCK_NB);
    if (error || !disk->lock_device)
        return error;
    error = unless_descriptor_suffices(disk, try_lock_file(disk));
    if (error)
        ph_file_release_brief_lock(disk);
    return error;
}

void ph_file_release_brief_lock(const struct ph_file *disk) {
    if (ph_kept_fd_is_open(&disk->lock_file))
        lock_whole(disk->lock_file.number, LOCK_UN);
    if (lock_byte(disk->descriptor.number, F_OFD_SETLK, disk->brief_lock, F_UNLCK) == EINVAL)
        lock_whole(disk->descriptor.number, LOCK_UN);
}

bool ph_file_is_locked(const struct ph_file *disk, uint64_t lock) {
    if (is_byte_locked(disk, lock))
        return true;
    const int descriptor = open_lock_file(disk, lock, false);
    if (descriptor < 0)
        return false;
    /* What keeps sharers out of that lock is ph_file_try_brief_lock, and no token. */
    const bool is_tried =
        lock == disk->brief_lock && lock_whole(descriptor, LOCK_SH | LOCK_NB) != 0;
    const bool is_locked = !is_tried && lock_whole(descriptor, LOCK_EX | LOCK_NB) == EAGAIN;
    unlock_and_close(descriptor);
    return is_locked;
}
