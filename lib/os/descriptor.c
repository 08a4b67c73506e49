#include "lib/os/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <unistd.h>

/* The time of birth tells a file from a later one that was given the same inode number. */
struct identity {
    uint64_t device_major, device_minor, inode;
    int64_t born_seconds, born_nanoseconds;
};

/* Written at start-up and in a forked child, when there is one thread. */
static struct {
    bool known;
    struct identity identity;
    int duplicate;
} original;

static bool identify(int descriptor, struct identity *identity) {
    struct statx status;
    if (statx(descriptor, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) != 0)
        return false;
    *identity = (struct identity){status.stx_dev_major, status.stx_dev_minor, status.stx_ino,
                                  status.stx_btime.tv_sec, status.stx_btime.tv_nsec};
    return true;
}

static bool is_original(int descriptor) {
    struct identity identity;
    return original.known && identify(descriptor, &identity) &&
           memcmp(&identity, &original.identity, sizeof identity) == 0;
}

static void drop_duplicate(void) {
    int saved_errno = errno;
    if (is_original(original.duplicate))
        close(original.duplicate);
    original.duplicate = -1;
    errno = saved_errno;
}

/* Clear of the numbers that open() returns and that scripts pick, in a table that stays small. */
static int high_descriptor(void) {
    struct rlimit limit = {.rlim_cur = FD_SETSIZE};
    getrlimit(RLIMIT_NOFILE, &limit);
    int count = limit.rlim_cur < FD_SETSIZE ? (int)limit.rlim_cur : FD_SETSIZE;
    return count - count / 8;
}

void ph_stderr_hold(void) {
    if (original.known)
        return;
    original.known = identify(STDERR_FILENO, &original.identity);
    if (original.known) {
        original.duplicate = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, high_descriptor());
        pthread_atfork(NULL, NULL, drop_duplicate);
    }
}

int ph_stderr_find(void) {
    if (is_original(original.duplicate))
        return original.duplicate;
    return is_original(STDERR_FILENO) ? STDERR_FILENO : -1;
}

int ph_open_replacing(const char *path) {
    /* O_NONBLOCK: a named pipe that nobody reads must not keep the program from ending. */
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
    if (descriptor < 0)
        return -1;
    /* Not flock, which a child forked at this moment would inherit and then wait for. */
    fcntl(descriptor, F_SETLKW, &(struct flock){.l_type = F_WRLCK});
    /* EINVAL: a pipe or a device, which has nothing to empty. */
    if (ftruncate(descriptor, 0) != 0 && errno != EINVAL) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

const void *ph_file_map(const char *path, size_t *size) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (descriptor < 0)
        return NULL;
    void *bytes = MAP_FAILED;
    struct statx status;
    if (statx(descriptor, "", AT_EMPTY_PATH, STATX_TYPE | STATX_SIZE, &status) == 0 &&
        S_ISREG(status.stx_mode)) {
        *size = status.stx_size;
        bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    }
    close(descriptor);
    return bytes == MAP_FAILED ? NULL : bytes;
}

void ph_file_unmap(const void *bytes, size_t size) {
    munmap((void *)bytes, size);
}
