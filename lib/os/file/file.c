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

#define FILE_CALL(call, file, ...) PH_SYSCALL(call, (file)->descriptor.number, __VA_ARGS__)

static int error_of(long result) {
    return result < 0 ? (int)-result : 0;
}

/* O_NONBLOCK: a named pipe must not make us wait. */
static int open_path(const char *path, bool writable, unsigned flags) {
    flags |= (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    return (int)PH_SYSCALL(SYS_openat, AT_FDCWD, path, flags, S_IRUSR | S_IWUSR);
}

static int set_path(struct ph_file *file, const char *path) {
    size_t used = 0;
    file->descriptor.number = file->direct.number = -1;
    file->lock_files[0].number = file->lock_files[1].number = -1;
    file->lacks_direct_io = file->keeps_lock_descriptors = false;
    file->lock_device = 0;
    file->temporary_path[0] = '\0';
    if (path[0] != '/') {
        const long length = PH_SYSCALL(SYS_getcwd, file->path, sizeof file->path);
        if (length < 0)
            return error_of(length);
        used = (size_t)length;
        file->path[used - 1] = '/';
    }
    if (used + strlen(path) >= sizeof file->path)
        return ENAMETOOLONG;
    memcpy(file->path + used, path, strlen(path) + 1);
    return path[0] ? 0 : ENOENT;
}

/* overlayfs may yet copy up a file that is open only for reading, which changes its birth time. */
int ph_file_keep_descriptor(const struct ph_file *file, struct ph_kept_fd *kept, int descriptor) {
    if (!ph_kept_fd_dup(kept, descriptor))
        return EMFILE;
    if (!file->writable)
        ph_kept_fd_ignore_birth_time(kept);
    return 0;
}

/* Makes a result of open_path the file's kept descriptor, and closes the original. */
static int adopt(struct ph_file *file, int descriptor) {
    struct stat status = {0};
    int error = error_of(descriptor);
    if (!error)
        error = error_of(PH_SYSCALL(SYS_fstat, descriptor, &status));
    if (!error && !S_ISREG(status.st_mode))
        error = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    if (!error)
        error = ph_file_keep_descriptor(file, &file->descriptor, descriptor);
    ph_close(descriptor);
    return error;
}

int ph_file_open(struct ph_file *file, const char *path, bool writable) {
    file->writable = writable;
    const int error = set_path(file, path);
    return error ? error : adopt(file, open_path(file->path, writable, 0));
}

void ph_file_close(struct ph_file *file) {
    if (file->temporary_path[0])
        PH_SYSCALL(SYS_unlinkat, AT_FDCWD, file->temporary_path, 0);
    file->temporary_path[0] = '\0';
    ph_kept_fd_close(&file->descriptor);
    ph_kept_fd_close(&file->direct);
    ph_kept_fd_close(&file->lock_files[0]);
    ph_kept_fd_close(&file->lock_files[1]);
}

int ph_file_reopen(const struct ph_file *file, unsigned flags) {
    struct ph_kept_fd found = file->descriptor;
    found.number = open_path(file->path, file->writable, flags);
    if (ph_kept_fd_is_open(&found))
        return found.number;
    ph_close(found.number);
    if (!ph_kept_fd_is_open(&file->descriptor))
        return found.number < 0 && found.number != -ENOENT ? found.number : -ESTALE;

    /* The file has been renamed or removed, so reopen it through our descriptor. */
    const struct ph_output name = ph_format(PH_PROC "fd/%d", file->descriptor.number);
    return open_path(name.buffer, file->writable, flags);
}

/* Under gVisor a copy-up changes the device and inode, at the path and under our descriptor. */
static bool follow_renumbering(struct ph_file *file) {
    if (file->writable)
        return false;
    struct ph_kept_fd renumbered = {0};
    const int descriptor = open_path(file->path, false, 0);
    const int error = ph_file_keep_descriptor(file, &renumbered, descriptor);
    ph_close(descriptor);
    ph_kept_fd_close(&renumbered);
    renumbered.number = file->descriptor.number;
    if (error || !ph_kept_fd_is_open(&renumbered))
        return false;
    file->descriptor = renumbered;
    return true;
}

int ph_file_ensure_open(struct ph_file *file) {
    return ph_kept_fd_is_open(&file->descriptor) || follow_renumbering(file)
               ? 0
               : adopt(file, ph_file_reopen(file, 0));
}

int ph_file_follow_copy_up(struct ph_file *file) {
    const int error = ph_file_ensure_open(file);
    if (error)
        return error;
    const int descriptor = ph_file_reopen(file, 0);
    ph_kept_fd_close(&file->descriptor);
    return adopt(file, descriptor);
}

int ph_file_create_temporary(struct ph_file *file, const char *path) {
    file->writable = true;
    const int error = set_path(file, path);
    if (error)
        return error;
    const struct ph_output name = ph_format(".phalloc-%lx", ph_unique_number());
    const size_t directory_length = (size_t)(strrchr(file->path, '/') + 1 - file->path);
    if (directory_length + name.length >= PATH_MAX)
        return ENAMETOOLONG;
    memcpy(file->temporary_path, file->path, directory_length);
    memcpy(file->temporary_path + directory_length, name.buffer, name.length + 1);
    const int descriptor = open_path(file->temporary_path, true, O_CREAT | O_EXCL);
    if (descriptor < 0)
        file->temporary_path[0] = '\0';
    return adopt(file, descriptor);
}

int ph_file_publish(struct ph_file *file) {
    const char *from = file->temporary_path, *to = file->path;
    const long result = PH_SYSCALL(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
    if (result == 0)
        file->temporary_path[0] = '\0';
    /* Try link: RENAME_NOREPLACE may be missing, and gVisor gives EEXIST for a removed file. */
    if (result != -EINVAL && result != -ENOSYS && result != -EEXIST)
        return error_of(result);
    const int error = error_of(PH_SYSCALL(SYS_linkat, AT_FDCWD, from, AT_FDCWD, to, 0));
    return error && result == -EEXIST ? EEXIST : error;
}

static bool is_unreachable(int error) {
    return error == EACCES || error == EPERM || error == ENOENT || error == ENOTDIR ||
           error == EMFILE || error == ENFILE;
}

/* Opens the directory that holds the file's name now, whatever links the path goes through. */
static int open_directory(const struct ph_file *file) {
    char path[PATH_MAX];
    const struct ph_output link = ph_format(PH_PROC "fd/%d", file->descriptor.number);
    const long length = PH_SYSCALL(SYS_readlinkat, AT_FDCWD, link.buffer, path, sizeof path - 1);
    if (length > 0 && path[0] == '/')
        path[length] = '\0';
    else if (PH_SYSCALL(SYS_readlinkat, AT_FDCWD, file->path, path, 1) == -EINVAL)
        memcpy(path, file->path, sizeof path); /* there is no /proc, and this is no link */
    else
        return -ENOENT;
    strrchr(path, '/')[1] = '\0';
    return open_path(path, false, O_DIRECTORY);
}

int ph_file_sync_directory(const struct ph_file *file, bool *reached) {
    *reached = false;
    const int directory = open_directory(file);
    if (directory < 0 && !is_unreachable(-directory))
        return -directory;
    /* An error of the whole file system may be some other file's. */
    *reached = directory >= 0 || FILE_CALL(SYS_syncfs, file, 0) == 0;
    if (directory < 0)
        return 0;
    const long result = PH_SYSCALL(SYS_fsync, directory);
    ph_close(directory);
    /* EINVAL: this file system cannot sync directories. */
    return result == -EINVAL ? 0 : error_of(result);
}

static int transfer(int descriptor, long call, uint64_t offset, uintptr_t bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const long count = PH_SYSCALL(call, descriptor, bytes + done, size - done, offset + done);
        if (count > 0)
            done += (size_t)count;
        else if (count != -EINTR)
            return count ? error_of(count) : ENODATA;
    }
    return 0;
}

int ph_file_read(const struct ph_file *file, uint64_t offset, void *bytes, size_t size) {
    return transfer(file->descriptor.number, SYS_pread64, offset, (uintptr_t)bytes, size);
}

int ph_file_write(const struct ph_file *file, uint64_t offset, const void *bytes, size_t size) {
    return transfer(file->descriptor.number, SYS_pwrite64, offset, (uintptr_t)bytes, size);
}

int ph_file_write_direct(struct ph_file *file, uint64_t offset, const void *bytes, size_t size) {
    if (!file->lacks_direct_io && !ph_kept_fd_is_open(&file->direct)) {
        const int descriptor = ph_file_reopen(file, O_DIRECT);
        file->lacks_direct_io = !ph_kept_fd_dup(&file->direct, descriptor);
        ph_close(descriptor);
    }
    const int error = file->lacks_direct_io ? EINVAL
                                            : transfer(file->direct.number, SYS_pwrite64, offset,
                                                       (uintptr_t)bytes, size);
    /* EINVAL: the file system's blocks are larger than our pages. */
    file->lacks_direct_io = error == EINVAL;
    return file->lacks_direct_io ? ph_file_write(file, offset, bytes, size) : error;
}

/* This call does not wait, so it leaves any error for the sync to report. */
void ph_file_start_writeback(const struct ph_file *file, uint64_t offset, size_t size) {
    FILE_CALL(SYS_sync_file_range, file, offset, size, SYNC_FILE_RANGE_WRITE);
}

/* Linux marks pages clean even if their write failed. No later opener may see them. */
static int drop_cache_if_failed(const struct ph_file *file, long result) {
    const int error = error_of(result);
    if (error)
        FILE_CALL(SYS_fadvise64, file, 0, 0, POSIX_FADV_DONTNEED);
    return error;
}

int ph_file_sync(const struct ph_file *file) {
    return drop_cache_if_failed(file, FILE_CALL(SYS_fdatasync, file, 0));
}

/* Waiting for any range reports the whole file's error, as a sync does, but writes nothing. */
void ph_file_clear_old_error(const struct ph_file *file) {
    drop_cache_if_failed(file,
                         FILE_CALL(SYS_sync_file_range, file, 0, 1, SYNC_FILE_RANGE_WAIT_BEFORE));
}

void ph_file_read_ahead(const struct ph_file *file, uint64_t offset, size_t size) {
    FILE_CALL(SYS_fadvise64, file, offset, size, POSIX_FADV_WILLNEED);
}

uint64_t ph_file_hole_length(const struct ph_file *file, uint64_t offset) {
    const long data = FILE_CALL(SYS_lseek, file, offset, SEEK_DATA);
    return data == -ENXIO ? UINT64_MAX : data > (long)offset ? (uint64_t)data - offset : 0;
}

uint64_t ph_file_data_length(const struct ph_file *file, uint64_t offset) {
    const long hole = FILE_CALL(SYS_lseek, file, offset, SEEK_HOLE);
    return hole < (long)offset ? UINT64_MAX : (uint64_t)hole - offset;
}

/* overlayfs hides the file system beneath it, but a tmpfs fails FIEMAP and most disks do not. */
bool ph_file_fills_touched_holes(const struct ph_file *file) {
    struct statfs system = {0};
    FILE_CALL(SYS_fstatfs, file, &system);
    struct fiemap extents = {.fm_length = 1};
    return system.f_type == TMPFS_MAGIC ||
           (system.f_type == OVERLAYFS_SUPER_MAGIC &&
            FILE_CALL(SYS_ioctl, file, FS_IOC_FIEMAP, &extents) != 0);
}

int ph_file_allocate(const struct ph_file *file, uint64_t offset, uint64_t size) {
    int error;
    do
        error = error_of(FILE_CALL(SYS_fallocate, file, FALLOC_FL_KEEP_SIZE, offset, size));
    while (error == EINTR);
    return error == EOPNOTSUPP ? 0 : error;
}

void ph_file_punch_hole(const struct ph_file *file, uint64_t offset, uint64_t size) {
    FILE_CALL(SYS_fallocate, file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size);
}

int ph_file_get_size(const struct ph_file *file, struct ph_file_size *size) {
    struct stat status = {0};
    const int error = error_of(FILE_CALL(SYS_fstat, file, &status));
    *size = (struct ph_file_size){(uint64_t)status.st_size, (uint64_t)status.st_blocks * S_BLKSIZE};
    return error;
}

uint64_t ph_file_size_limit(void) {
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    PH_SYSCALL(SYS_prlimit64, 0, RLIMIT_FSIZE, 0, &limit);
    return limit.rlim_cur;
}

int ph_file_extend(const struct ph_file *file, uint64_t length) {
    struct ph_file_size size;
    const int error = ph_file_get_size(file, &size);
    if (error || size.length >= length)
        return error;
    return length > ph_file_size_limit() ? EFBIG : error_of(FILE_CALL(SYS_ftruncate, file, length));
}

uint64_t ph_file_system_capacity(const struct ph_file *file) {
    struct statfs system = {0};
    if (FILE_CALL(SYS_fstatfs, file, &system) != 0 || !system.f_blocks)
        return UINT64_MAX;
    return system.f_blocks * (uint64_t)system.f_bsize;
}

int ph_file_map_private(const struct ph_file *file, uint64_t offset, void *address, size_t size,
                        bool replace) {
    /* MAP_NORESERVE: the file may be larger than memory. */
    const unsigned flags =
        MAP_PRIVATE | MAP_NORESERVE | (replace ? MAP_FIXED : MAP_FIXED_NOREPLACE);
    const long result = PH_RAW_SYSCALL(SYS_mmap, address, size, PROT_READ | PROT_WRITE, flags,
                                       file->descriptor.number, offset);
    if (result < 0 || result == (long)address)
        return error_of(result);
    ph_unmap((void *)result, size);
    return EEXIST;
}

uint64_t ph_unique_number(void) {
    uint64_t number = 0;
    if (PH_SYSCALL(SYS_getrandom, &number, sizeof number, GRND_NONBLOCK) > 0)
        return number;
    return ph_calendar_time() ^ (ph_address_entropy() + (uint64_t)ph_process_id()) << 32;
}
