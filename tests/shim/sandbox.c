/* seccomp filters. They also show that the heap needs neither /proc nor /sys. */
#include "tests/shim/modules/modules.h"
#include "tests/shim/support.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define ALLOW_IF(value) SKIP_UNLESS(value, 1), RETURN(SECCOMP_RET_ALLOW)
#define REFUSE RETURN(SECCOMP_RET_ERRNO | EINVAL)

/* For this thread and those that it starts. */
#define INSTALL(rules) install((struct sock_fprog){LENGTH(rules), rules})

static void install(struct sock_fprog filter) {
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        skip_scenario();
}

static void allow_only_the_promised_calls(void) {
    static struct sock_filter rules[] = {
        LOAD(nr),
        ALLOW_IF(SYS_mmap),
        ALLOW_IF(SYS_munmap),
        ALLOW_IF(SYS_mremap),
        ALLOW_IF(SYS_mprotect),
        ALLOW_IF(SYS_madvise),
        ALLOW_IF(SYS_futex),
        ALLOW_IF(SYS_clock_gettime),
        /* For the scenario itself: to report a failure and to end a thread or the process. */
        ALLOW_IF(SYS_write),
        ALLOW_IF(SYS_rt_sigprocmask),
        ALLOW_IF(SYS_exit),
        ALLOW_IF(SYS_exit_group),
        RETURN(SECCOMP_RET_KILL_PROCESS),
    };
    INSTALL(rules);
}

static void take_every_path(void) {
    churn(5000);
    for (size_t size = 128; size <= 8 * MIB; size *= 16)
        free_many(allocate_many(48 * MIB / size, size));
    void *growing = allocate_filled(MIB, 2);
    for (size_t size = MIB; size < 32 * MIB; size *= 2) {
        CHECK(malloc(size));
        growing = realloc(growing, 2 * size);
        CHECK(growing && is_filled(growing, size, 2));
        memset(growing, 2, 2 * size);
    }
    free(growing);
    malloc_trim(mallinfo2().keepcost / 2);
    CHECK(is_filled(calloc(1, 32 * MIB), 32 * MIB, 0));
}

static void *work_in_sandbox(void *blocks) {
    allow_only_the_promised_calls();
    free_many(blocks);
    take_every_path();
    return NULL;
}

SCENARIO(only_the_promised_calls_are_made, NO_CONTROL) {
    pthread_t thread = start_thread(work_in_sandbox, allocate_many(10000, 100));
    work_in_sandbox(allocate_many(1, 1));
    join_thread(thread);
}

/* As sshd's filter does. The arguments' low halves come first on a little-endian machine. */
SCENARIO(unusual_flags_and_advice_may_be_refused, BOTH) {
    static struct sock_filter advice[] = {
        LOAD(nr), SKIP_UNLESS(SYS_madvise, 4), LOAD(args[2]), ALLOW_IF(MADV_DONTNEED),
        REFUSE,   RETURN(SECCOMP_RET_ALLOW),
    };
    static struct sock_filter flags[] = {
        LOAD(nr),
        SKIP_UNLESS(SYS_mmap, 3),
        LOAD(args[3]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K,
                 ~(unsigned)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_FIXED_NOREPLACE), 0, 1),
        REFUSE,
        RETURN(SECCOMP_RET_ALLOW),
    };
    INSTALL(advice);
    INSTALL(flags);
    take_every_path();
}

static void refuse(unsigned number) {
    struct sock_filter rules[] = {LOAD(nr), SKIP_UNLESS(number, 1), REFUSE,
                                  RETURN(SECCOMP_RET_ALLOW)};
    INSTALL(rules);
}

SCENARIO(mremap_and_madvise_may_be_refused, BOTH) {
    refuse(SYS_mremap);
    refuse(SYS_madvise);
    take_every_path();
}

/* Binding deeply to glibc's malloc would corrupt the heap, so the plug-in must do without. */
SCENARIO(a_deep_bound_plugin_is_safe_if_libc_cannot_be_made_writable, NO_CONTROL) {
    static struct sock_filter rules[] = {
        LOAD(nr),      SKIP_UNLESS(SYS_mprotect, 3),
        LOAD(args[2]), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_WRITE, 0, 1),
        REFUSE,        RETURN(SECCOMP_RET_ALLOW),
    };
    INSTALL(rules);
    capture_standard_error();
    const struct plugin *plugin =
        find_symbol(open_module("plugin", RTLD_NOW | RTLD_DEEPBIND), "plugin");
    CHECK(strstr(end_capture(), "without RTLD_DEEPBIND") && is_served(plugin->made_by_constructor));
}
