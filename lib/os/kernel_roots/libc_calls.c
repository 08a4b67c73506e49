#include "lib/os/kernel_roots/libc_calls.h"

#include "lib/os/kernel_roots/aio.h"
#include "lib/os/kernel_roots/epoll_mirror.h"
#include "lib/os/kernel_roots/io_uring_calls.h"
#include "lib/os/process/dso.h"
#include "lib/os/process/imports.h"

#include <sys/syscall.h>

typedef void *mmap_function(void *address, size_t size, int protection, int flags, int descriptor,
                            off_t offset);

static ph_syscall_function *next_syscall;
static mmap_function *next_mmap, *next_mmap64;
static int (*next_munmap)(void *address, size_t size);
static int (*next_epoll_create)(int size), (*next_epoll_create1)(int flags);
static ph_epoll_control *next_epoll_ctl;

static int epoll_ctl_by_syscall(int set, int operation, int descriptor, struct epoll_event *event) {
    return (int)next_syscall(SYS_epoll_ctl, (long)set, (long)operation, (long)descriptor, event);
}

static long make_syscall(long number, long a, long b, long c, long d, long e, long f) {
    switch (number) {
    case SYS_io_setup:
    case SYS_io_submit:
    case SYS_io_destroy:
        return ph_aio_call(next_syscall, number, a, b, c);
    case SYS_io_uring_setup:
    case SYS_io_uring_enter:
        return ph_io_uring_call(next_syscall, number, a, b, c, d, e, f);
    case SYS_epoll_create1:
        return ph_epoll_mirror_begin_set((int)next_syscall(number, a));
    case SYS_epoll_ctl:
        return ph_epoll_mirror_control(epoll_ctl_by_syscall, (int)a, (int)b, (int)c,
                                       (struct epoll_event *)d);
    default:
        return next_syscall(number, a, b, c, d, e, f);
    }
}

PH_DEFINE_SYSCALL_WRAPPER(watch_syscall, make_syscall)

static void *watch_mmap(void *address, size_t size, int protection, int flags, int descriptor,
                        off_t offset) {
    void *mapping = next_mmap(address, size, protection, flags, descriptor, offset);
    ph_io_uring_note_mapping(mapping, size, protection, descriptor, offset);
    return mapping;
}

static void *watch_mmap64(void *address, size_t size, int protection, int flags, int descriptor,
                          off_t offset) {
    void *mapping = next_mmap64(address, size, protection, flags, descriptor, offset);
    ph_io_uring_note_mapping(mapping, size, protection, descriptor, offset);
    return mapping;
}

static int watch_munmap(void *address, size_t size) {
    ph_io_uring_note_unmapping(address, size);
    return next_munmap(address, size);
}

static int watch_epoll_create(int size) {
    return ph_epoll_mirror_begin_set(next_epoll_create(size));
}

static int watch_epoll_create1(int flags) {
    return ph_epoll_mirror_begin_set(next_epoll_create1(flags));
}

static int watch_epoll_ctl(int set, int operation, int descriptor, struct epoll_event *event) {
    return ph_epoll_mirror_control(next_epoll_ctl, set, operation, descriptor, event);
}

/* The redirection calls mprotect, which another library may have replaced by way of these. */
#define REDIRECT(name)                                   \
    (next_##name = ph_function_find(PH_ANYWHERE, #name), \
     next_##name = ph_redirect_imports(#name, watch_##name))

void ph_watch_libc_calls(void) {
    REDIRECT(syscall);
    REDIRECT(mmap);
    REDIRECT(mmap64);
    REDIRECT(munmap);
    REDIRECT(epoll_create);
    REDIRECT(epoll_create1);
    REDIRECT(epoll_ctl);
}
