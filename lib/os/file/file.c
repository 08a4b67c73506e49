#include "lib/os/file/file.h"

#include "lib/os/core/clock.h"
#include "lib/os/core/memory.h"
#include "lib/os/core/output.h"
#include "lib/os/file/proc.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#define HERE ((uintptr_t)AT_FDCWD)
#define FILE_CALL(call, disk, ...) \
    PH_SYSCALL(call, (uintptr_t)(disk)->descriptor.number, __VA_ARGS__)

static int error_of(long result) {
    return result < 0 ? (int)-result : 0;
}

/* O_NONBLOCK: a named pipe must not make us wait. */
static int open_path(const char *path, bool writable, unsigned flags) {
    flags |= (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    return (int)PH_SYSCALL(SYS_openat, HERE, (uintptr_t)path, flags, S_IRUSR | S_IWUSR);
}

static int set_path(struct ph_file *disk, const char *path) {
    size_t used = 0;
    disk->descriptor.number = disk->uncached.number = disk->lock_file.number = -1;
    disk->lacks_direct_io = disk->keeps_lock_descriptors = false;
    disk->lock_device = 0;
    disk->draft[0] = '\0';
    if (path[0] != '/') {
        const long length = PH_SYSCALL(SYS_getcwd, (uintptr_t)disk->path, sizeof disk->path);
        if (length < 0)
            return error_of(length);
        used = (size_t)length;
        disk->path[used - 1] = '/';
    }
    if (used + strlen(path) >= sizeof disk->path)
        return ENAMETOOLONG;
    memcpy(disk->path + used, path, strlen(path) + 1);
    return path[0] ? 0 : ENOENT;
}

/* A file that is open only for reading may yet be copied up by overlayfs, and born again. */
int ph_file_keep_descriptor(const struct ph_file *disk, struct ph_kept_fd *kept, int descriptor) {
    if (!ph_kept_fd_dup(kept, descriptor))
        return EMFILE;
    if (!disk->writable)
        ph_kept_fd_ignore_birth_time(kept);
    return 0;
}

/* Takes the result of open_path. */
static int adopt(struct ph_file *disk, int descriptor) {
    struct stat status = {0};
    int error = error_of(descriptor);
    if (!error)
        error = error_of(PH_SYSCALL(SYS_fstat, (uintptr_t)descriptor, (uintptr_t)&status));
    if (!error && !S_ISREG(status.st_mode))
        error = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    if (!error)
        error = ph_file_keep_descriptor(disk, &disk->descriptor, descriptor);
    ph_close(descriptor);
    return error;
}

int ph_file_open(struct ph_file *disk, const char *path, bool writable) {
    disk->writable = writable;
    const int error = set_path(disk, path);
    return error ? error : adopt(disk, open_path(disk->path, writable, 0));
}

void ph_file_close(struct ph_file *disk) {
    if (disk->draft[0])
        PH_SYSCALL(SYS_unlinkat, HERE, (uintptr_t)disk->draft, 0);
    disk->draft[0] = '\0';
    ph_kept_fd_close(&disk->descriptor);
    ph_kept_fd_close(&disk->uncached);
    ph_kept_fd_close(&disk->lock_file);
}

int ph_file_reopen(const struct ph_file *disk, unsigned flags) {
    struct ph_kept_fd found = disk->descriptor;
    found.number = open_path(disk->path, disk->writable, flags);
    if (ph_kept_fd_is_open(&found))
        return found.number;
    ph_close(found.number);
    if (!ph_kept_fd_is_open(&disk->descriptor))
        return found.number < 0 && found.number != -ENOENT ? found.number : -ESTALE;

    /* It has been renamed or removed. */
    struct ph_output name = {.descriptor = -1};
    ph_print(&name, PH_PROC "fd/%d", disk->descriptor.number);
    return open_path(name.buffer, disk->writable, flags);
}

/* A copy-up under gVisor changes a file's numbers, both at its path and under our descriptor. */
static bool follow_renumbering(struct ph_file *disk) {
    if (disk->writable)
        return false;
    struct ph_kept_fd renumbered = {0};
    const int descriptor = open_path(disk->path, false, 0);
    const int error = ph_file_keep_descriptor(disk, &renumbered, descriptor);
    ph_close(descriptor);
    ph_kept_fd_close(&renumbered);
    renumbered.number = disk->descriptor.number;
    if (error || !ph_kept_fd_is_open(&renumbered))
        return false;
    disk->descriptor = renumbered;
    return true;
}

int ph_file_ensure_open(struct ph_file *disk) {
    return ph_kept_fd_is_open(&disk->descriptor) || follow_renumbering(disk)
               ? 0
               : adopt(disk, ph_file_reopen(disk, 0));
}

int ph_file_follow_copy_up(struct ph_file *disk) {
    const int error = ph_file_ensure_open(disk);
    if (error)
        return error;
    const int descriptor = ph_file_reopen(disk, 0);
    ph_kept_fd_close(&disk->descriptor);
    return adopt(disk, descriptor);
}

/* Copies the path up to its last slash, and then `name`. */
static bool name_sibling(char *sibling, const char *path, const char *name) {
    const size_t length = (size_t)(strrchr(path, '/') + 1 - path);
    if (length + strlen(name) >= PATH_MAX)
        return false;
    memcpy(sibling, path, length);
    memcpy(sibling + length, name, strlen(name) + 1);
    return true;
}

int ph_file_create_temporary(struct ph_file *disk, const char *path) {
    disk->writable = true;
    const int error = set_path(disk, path);
    if (error)
        return error;
    struct ph_output name = {.descriptor = -1};
    ph_print(&name, ".phalloc-%lx", ph_unique_number());
    if (!name_sibling(disk->draft, disk->path, name.buffer))
        return ENAMETOOLONG;
    const int descriptor = open_path(disk->draft, true, O_CREAT | O_EXCL);
    if (descriptor < 0)
        disk->draft[0] = '\0';
    return adopt(disk, descriptor);
}

int ph_file_publish(struct ph_file *disk) {
    const uintptr_t from = (uintptr_t)disk->draft;
    const uintptr_t to = (uintptr_t)disk->path;
    const long result = PH_SYSCALL(SYS_renameat2, HERE, from, HERE, to, RENAME_NOREPLACE);
    if (result == 0)
        disk->draft[0] = '\0';
    /* Some file systems cannot rename without replacing. gVisor takes a removed file for one. */
    if (result != -EINVAL && result != -ENOSYS && result != -EEXIST)
        return error_of(result);
    const int error = error_of(PH_SYSCALL(SYS_linkat, HERE, from, HERE, to, 0));
    return error && result == -EEXIST ? EEXIST : error;
}

static bool is_out_of_reach(int error) {
    return error == EACCES || error == EPERM || error == ENOENT || error == ENOTDIR ||
           error == EMFILE || error == ENFILE;
}

/* The directory that has the file's name now, whatever links the path goes through. */
static int open_directory(const struct ph_file *disk) {
    char path[PATH_MAX];
    struct ph_output link = {.descriptor = -1};
    ph_print(&link, PH_PROC "fd/%d", disk->descriptor.number);
    const long length =
        PH_SYSCALL(SYS_readlinkat, HERE, (uintptr_t)link.buffer, (uintptr_t)path, sizeof path - 1);
    if (length > 0 && path[0] == '/')
        path[length] = '\0';
    else if (PH_SYSCALL(SYS_readlinkat, HERE, (uintptr_t)disk->path, (uintptr_t)path, 1) == -EINVAL)
        memcpy(path, disk->path, sizeof path); /* there is no /proc, and this is no link */
    else
        return -ENOENT;
    strrchr(path, '/')[1] = '\0';
    return open_path(path, false, O_DIRECTORY);
}

int ph_file_sync_directory(const struct ph_file *disk, bool *reached) {
    *reached = false;
    const int directory = open_directory(disk);
    if (directory < 0 && !is_out_of_reach(-directory))
        return -directory;
    /* An error of the whole file system may be some other file's. */
    *reached = directory >= 0 || FILE_CALL(SYS_syncfs, disk, 0) == 0;
    if (directory < 0)
        return 0;
    const long result = PH_SYSCALL(SYS_fsync, (uintptr_t)directory);
    ph_close(directory);
    /* EINVAL: this file system has no such thing. */
    return result == -EINVAL ? 0 : error_of(result);
}

static int transfer(int descriptor, long call, uint64_t offset, uintptr_t bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const long count =
            PH_SYSCALL(call, (uintptr_t)descriptor, bytes + done, size - done, offset + done);
        if (count > 0)
            done += (size_t)count;
        else if (count != -EINTR)
            return count ? error_of(count) : ENODATA;
    }
    return 0;
}

int ph_file_read(const struct ph_file *disk, uint64_t offset, void *bytes, size_t size) {
    return transfer(disk->descriptor.number, SYS_pread64, offset, (uintptr_t)bytes, size);
}

int ph_file_write(const struct ph_file *disk, uint64_t offset, const void *bytes, size_t size) {
    return transfer(disk->descriptor.number, SYS_pwrite64, offset, (uintptr_t)bytes, size);
}

int ph_file_write_direct(struct ph_file *disk, uint64_t offset, const void *bytes, size_t size) {
    if (!disk->lacks_direct_io && !ph_kept_fd_is_open(&disk->uncached)) {
        const int descriptor = ph_file_reopen(disk, O_DIRECT);
        disk->lacks_direct_io = !ph_kept_fd_dup(&disk->uncached, descriptor);
        ph_close(descriptor);
    }
    const int error = disk->lacks_direct_io ? EINVAL
                                            : transfer(disk->uncached.number, SYS_pwrite64, offset,
                                                       (uintptr_t)bytes, size);
    /* EINVAL: its blocks are larger than our pages. */
    disk->lacks_direct_io = error == EINVAL;
    return disk->lacks_direct_io ? ph_file_write(disk, offset, bytes, size) : error;
}

/* It does not wait, and so leaves any error for the sync to report. */
void ph_file_start_writeback(const struct ph_file *disk, uint64_t offset, size_t size) {
    FILE_CALL(SYS_sync_file_range, disk, offset, size, SYNC_FILE_RANGE_WRITE);
}

int ph_file_sync(const struct ph_file *disk) {
    const int error = error_of(FILE_CALL(SYS_fdatasync, disk, 0));
    /* Linux keeps the pages that it could not write, as if it had. The next opener must not see
     * them. */
    if (error)
        FILE_CALL(SYS_fadvise64, disk, 0, 0, POSIX_FADV_DONTNEED);
    return error;
}

void ph_file_read_ahead(const struct ph_file *disk, uint64_t offset, size_t size) {
    FILE_CALL(SYS_fadvise64, disk, offset, size, POSIX_FADV_WILLNEED);
}

uint64_t ph_file_hole_length(const struct ph_file *disk, uint64_t offset) {
    const long data = FILE_CALL(SYS_lseek, disk, offset, SEEK_DATA);
    return data == -ENXIO ? UINT64_MAX : data > (long)offset ? (uint64_t)data - offset : 0;
}

uint64_t ph_file_data_length(const struct ph_file *disk, uint64_t offset) {
    const long hole = FILE_CALL(SYS_lseek, disk, offset, SEEK_HOLE);
    return hole < (long)offset ? UINT64_MAX : (uint64_t)hole - offset;
}

/* overlayfs does not say what lies beneath it. But a tmpfs has no extents, as most disks do. */
bool ph_file_fills_touched_holes(const struct ph_file *disk) {
    struct statfs system = {0};
    FILE_CALL(SYS_fstatfs, disk, (uintptr_t)&system);
    struct fiemap extents = {.fm_length = 1};
    return system.f_type == TMPFS_MAGIC ||
           (system.f_type == OVERLAYFS_SUPER_MAGIC &&
            FILE_CALL(SYS_ioctl, disk, FS_IOC_FIEMAP, (uintptr_t)&extents) != 0);
}

int ph_file_allocate(const struct ph_file *disk, uint64_t offset, uint64_t size) {
    int error;
    do
        error = error_of(FILE_CALL(SYS_fallocate, disk, FALLOC_FL_KEEP_SIZE, offset, size));
    while (error == EINTR);
    return error == EOPNOTSUPP ? 0 : error;
}

void ph_file_punch_hole(const struct ph_file *disk, uint64_t offset, uint64_t size) {
    FILE_CALL(SYS_fallocate, disk, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size);
}

int ph_file_get_size(const struct ph_file *disk, struct ph_file_size *size) {
    struct stat status = {0};
    const int error = error_of(FILE_CALL(SYS_fstat, disk, (uintptr_t)&status));
    *size = (struct ph_file_size){(uint64_t)status.st_size, (uint64_t)status.st_blocks * S_BLKSIZE};
    return error;
}

uint64_t ph_file_size_limit(void) {
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    PH_SYSCALL(SYS_prlimit64, 0, RLIMIT_FSIZE, 0, (uintptr_t)&limit);
    return limit.rlim_cur;
}

int ph_file_extend(const struct ph_file *disk, uint64_t length) {
    struct ph_file_size size;
    const int error = ph_file_get_size(disk, &size);
    if (error || size.length >= length)
        return error;
    return length > ph_file_size_limit() ? EFBIG : error_of(FILE_CALL(SYS_ftruncate, disk, length));
}

uint64_t ph_file_system_capacity(const struct ph_file *disk) {
    struct statfs system = {0};
    if (FILE_CALL(SYS_fstatfs, disk, (uintptr_t)&system) != 0 || !system.f_blocks)
        return UINT64_MAX;
    return system.f_blocks * (uint64_t)system.f_bsize;
}

int ph_file_map_private(const struct ph_file *disk, uint64_t offset, void *address, size_t size,
                        bool replace) {
    /* MAP_NORESERVE: it may be larger than memory. */
    const unsigned flags =
        MAP_PRIVATE | MAP_NORESERVE | (replace ? MAP_FIXED : MAP_FIXED_NOREPLACE);
    const long result = PH_RAW_SYSCALL(SYS_mmap, (uintptr_t)address, size, PROT_READ | PROT_WRITE,
                                       flags, (uintptr_t)disk->descriptor.number, offset);
    if (result < 0 || result == (long)address)
        return error_of(result);
    ph_unmap((void *)result, size);
    return EEXIST;
}

int ph_file_map_zeroes(void *address, size_t size) {
    const long result =
        PH_SYSCALL(SYS_mmap, (uintptr_t)address, size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, (uintptr_t)-1);
    if (result >= 0)
        ph_allow_huge_pages(address, size, false);
    return error_of(result);
}

uint64_t ph_unique_number(void) {
    uint64_t number = 0;
    if (PH_SYSCALL(SYS_getrandom, (uintptr_t)&number, sizeof number, GRND_NONBLOCK) > 0)
        return number;
    return ph_calendar_time() ^ (ph_address_entropy() + (uint64_t)ph_process_id()) << 32;
}
