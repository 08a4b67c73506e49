/*
 * supports BARRIER: fails if the system lacks what the barrier needs. It asks the kernel and not
 * phalloc, so that a broken barrier is not taken for a missing one.
 */
#include "tests/gc/may_trace.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

/* Earlier ones have the calls, but are not trusted. */
static bool is_recent_kernel(void) {
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "6.9") >= 0;
}

static bool tracks_writes(void) {
    enum { USER_MODE_ONLY = 1, TRACKS_BLANK_PAGES = 1 << 13, RESOLVES_FAULTS = 1 << 15 };
    struct uffdio_api request = {UFFD_API, TRACKS_BLANK_PAGES | RESOLVES_FAULTS, 0};
    const int descriptor = (int)syscall(SYS_userfaultfd, USER_MODE_ONLY);
    return is_recent_kernel() && descriptor >= 0 && ioctl(descriptor, UFFDIO_API, &request) == 0;
}

static bool reads_protected_pages(void) {
    char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), byte;
    const int memory = open("/proc/self/mem", O_RDONLY);
    return memory >= 0 && pread(memory, &byte, 1, (off_t)page) == 1;
}

int main(int count, char **arguments) {
    const bool tracks = count == 2 && strcmp(arguments[1], "dirty-pages") == 0;
    return !may_trace() || !reads_protected_pages() || (tracks && !tracks_writes());
}
