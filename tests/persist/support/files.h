/* An empty directory for each test, and plain ways to look at a file and to spoil one. */
#pragma once

#include "tests/heap/support/require.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static inline int remove_entry(const char *path, const struct stat *status, int type,
                               struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

/* Returns in a child, so that the directory is removed however the test ends. */
static inline void enter_scratch_directory(void) {
    char path[PATH_MAX];
    const char *parent = getenv("TMPDIR");
    (void)snprintf(path, sizeof path, "%s/phalloc-test-XXXXXX", parent ? parent : "/tmp");
    REQUIRE(mkdtemp(path));
    const pid_t child = fork();
    if (child == 0) {
        alarm(280); /* a deadlock is a failure */
        REQUIRE(chdir(path) == 0);
        return;
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

/* An ISOLATED_TEST that runs in such a directory. */
#define FILE_TEST(name)            \
    static void name##_body(void); \
    ISOLATED_TEST(name) {          \
        enter_scratch_directory(); \
        name##_body();             \
    }                              \
    static void name##_body(void)

static inline struct stat file_status(const char *path) {
    struct stat status;
    REQUIRE(stat(path, &status) == 0);
    return status;
}

/* All but its holes. st_blocks would vary with compression, preallocation and metadata. */
static inline size_t bytes_on_disk(const char *path) {
    const int file = open(path, O_RDONLY);
    size_t total = 0;
    for (off_t from, to = 0; (from = lseek(file, to, SEEK_DATA)) >= 0; total += (size_t)(to - from))
        REQUIRE((to = lseek(file, from, SEEK_HOLE)) > from);
    REQUIRE(errno == ENXIO && close(file) == 0);
    /* A FUSE server may make holes, and yet not say where they are. */
    const struct stat status = file_status(path);
    const size_t allocated = (size_t)status.st_blocks * 512;
    return total == (size_t)status.st_size && allocated < total ? allocated : total;
}

static inline void read_at(const char *path, size_t offset, void *bytes, size_t size) {
    const int file = open(path, O_RDONLY);
    REQUIRE(pread(file, bytes, size, (off_t)offset) == (ssize_t)size && close(file) == 0);
}

static inline void write_at(const char *path, size_t offset, const void *bytes, size_t size) {
    const int file = open(path, O_WRONLY | O_CREAT, 0600);
    REQUIRE(pwrite(file, bytes, size, (off_t)offset) == (ssize_t)size && close(file) == 0);
}

static inline void flip_bit(const char *path, size_t offset, unsigned bit) {
    uint8_t byte;
    read_at(path, offset, &byte, 1);
    byte ^= (uint8_t)(1U << bit);
    write_at(path, offset, &byte, 1);
}
