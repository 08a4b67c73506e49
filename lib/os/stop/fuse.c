#include "lib/os/stop/fuse.h"

#include <fcntl.h>

struct rule {
    short number;
    unsigned char kind;     /* an enum ph_fuse_request_kind */
    bool waits_for_others;  /* such as a pipe or a lock, and perhaps for ever */
    unsigned char flags_at; /* the index of open's flags, or 0 */
};

/* A call that is not listed is taken for a change. */
static const struct rule rules[] = {
    {SYS_flock, .kind = PH_FUSE_REPEATABLE, .waits_for_others = true},
    {SYS_fcntl, .kind = PH_FUSE_REPEATABLE, .waits_for_others = true},
    {SYS_read, .kind = PH_FUSE_TRANSFER, .waits_for_others = true},
    {SYS_readv, .kind = PH_FUSE_TRANSFER, .waits_for_others = true},
    {SYS_write, .kind = PH_FUSE_TRANSFER, .waits_for_others = true},
    {SYS_writev, .kind = PH_FUSE_TRANSFER, .waits_for_others = true},
/* On aarch64 only those above can be made again (restart.h). */
#if defined(__x86_64__)
    {SYS_pread64, .kind = PH_FUSE_TRANSFER},
    {SYS_preadv, .kind = PH_FUSE_TRANSFER},
    {SYS_pwrite64, .kind = PH_FUSE_TRANSFER},
    {SYS_pwritev, .kind = PH_FUSE_TRANSFER},
    {SYS_open, .kind = PH_FUSE_REPEATABLE, .waits_for_others = true, .flags_at = 1},
    {SYS_openat, .kind = PH_FUSE_REPEATABLE, .waits_for_others = true, .flags_at = 2},
    {SYS_stat, .kind = PH_FUSE_REPEATABLE},
    {SYS_lstat, .kind = PH_FUSE_REPEATABLE},
    {SYS_fstat, .kind = PH_FUSE_REPEATABLE},
    {SYS_newfstatat, .kind = PH_FUSE_REPEATABLE},
    {SYS_statx, .kind = PH_FUSE_REPEATABLE},
    {SYS_statfs, .kind = PH_FUSE_REPEATABLE},
    {SYS_fstatfs, .kind = PH_FUSE_REPEATABLE},
    {SYS_access, .kind = PH_FUSE_REPEATABLE},
    {SYS_faccessat, .kind = PH_FUSE_REPEATABLE},
    {SYS_faccessat2, .kind = PH_FUSE_REPEATABLE},
    {SYS_readlink, .kind = PH_FUSE_REPEATABLE},
    {SYS_readlinkat, .kind = PH_FUSE_REPEATABLE},
    {SYS_getdents64, .kind = PH_FUSE_REPEATABLE},
    {SYS_getxattr, .kind = PH_FUSE_REPEATABLE},
    {SYS_lgetxattr, .kind = PH_FUSE_REPEATABLE},
    {SYS_fgetxattr, .kind = PH_FUSE_REPEATABLE},
    /* These are listed for the kernels that do not say where a thread sleeps. */
    {SYS_close, .kind = PH_FUSE_CHANGE},
    {SYS_fsync, .kind = PH_FUSE_CHANGE},
    {SYS_fdatasync, .kind = PH_FUSE_CHANGE},
    {SYS_mkdir, .kind = PH_FUSE_CHANGE},
    {SYS_mkdirat, .kind = PH_FUSE_CHANGE},
    {SYS_mknodat, .kind = PH_FUSE_CHANGE},
    {SYS_rmdir, .kind = PH_FUSE_CHANGE},
    {SYS_link, .kind = PH_FUSE_CHANGE},
    {SYS_linkat, .kind = PH_FUSE_CHANGE},
    {SYS_symlink, .kind = PH_FUSE_CHANGE},
    {SYS_symlinkat, .kind = PH_FUSE_CHANGE},
    {SYS_unlink, .kind = PH_FUSE_CHANGE},
    {SYS_unlinkat, .kind = PH_FUSE_CHANGE},
    {SYS_rename, .kind = PH_FUSE_CHANGE},
    {SYS_renameat, .kind = PH_FUSE_CHANGE},
    {SYS_renameat2, .kind = PH_FUSE_CHANGE},
#endif
};

static const struct rule *rule_for(long number) {
    for (size_t index = 0; index < sizeof rules / sizeof *rules; index++)
        if (rules[index].number == number)
            return &rules[index];
    return NULL;
}

static bool has(struct ph_line line, const char *text) {
    return ph_line_seek(&line, text);
}

/* The function that waits may be inlined into its caller. The last two are a server's waits. */
static bool is_fuse_client(struct ph_line function) {
    return has(function, "request_wait_answer") ||
           (has(function, "fuse_") && !has(function, "fuse_dev") && !has(function, "fuse_uring"));
}

static bool creates_or_appends(int threads, int thread, const struct rule *rule,
                               const uintptr_t *arguments) {
    if (rule->flags_at)
        return arguments[rule->flags_at] & O_CREAT;
    return rule->kind == PH_FUSE_TRANSFER &&
           ph_thread_open_flags(threads, thread, (int)arguments[0]) & O_APPEND;
}

/*
 * Before Linux 5.16, x86-64 may not name the function. An interruptible sleep in a call on files is
 * then the sign, since local file systems have none.
 */
struct ph_fuse_request ph_fuse_request_of(int threads, int thread) {
    const struct ph_fuse_request none = {PH_FUSE_NONE, {0}};
    char name[PH_WCHAN_SIZE];
    const struct ph_line function = ph_thread_wchan(threads, thread, name);
    const bool is_named = function.at != function.end;
    if (is_named && !is_fuse_client(function))
        return none;
    const struct ph_blocked_call sleep = ph_thread_blocked_call(threads, thread);
    const struct rule *rule = sleep.pc ? rule_for(sleep.call.number) : NULL;
    if (!is_named && (!rule || rule->waits_for_others))
        return none;
    if (!sleep.is_visible)
        return (struct ph_fuse_request){PH_FUSE_HIDDEN, {0}};
    /* The server has declined to hear of interruptions, or has heard of one already. */
    if (ph_thread_status(threads, thread).is_uninterruptible)
        return (struct ph_fuse_request){PH_FUSE_REPEATABLE, sleep.call};
    const bool changes =
        !rule || creates_or_appends(threads, thread, rule, sleep.call.arguments.value);
    return (struct ph_fuse_request){changes ? PH_FUSE_CHANGE : rule->kind, sleep.call};
}
