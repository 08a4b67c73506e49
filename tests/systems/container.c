/*
 * container PROGRAM...: runs it under a seccomp filter like Docker's default, which allows ptrace.
 * Docker lists the calls that it allows; this lists those of the rest that a program might try.
 */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define FAIL(call, error) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(SECCOMP_RET_ERRNO | (error))
#define REFUSE(call) FAIL(call, EPERM)

enum {
    NEW_NAMESPACES = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |
                     CLONE_NEWPID | CLONE_NEWNET,
};

static struct sock_filter rules[] = {
    LOAD(nr),
    REFUSE(userfaultfd),
    REFUSE(io_uring_setup),
    REFUSE(io_uring_enter),
    REFUSE(io_uring_register),
    REFUSE(kcmp),
    REFUSE(pidfd_getfd),
    REFUSE(process_madvise),
    REFUSE(get_mempolicy),
    REFUSE(set_mempolicy),
    REFUSE(mbind),
    REFUSE(migrate_pages),
    REFUSE(move_pages),
    REFUSE(perf_event_open),
    REFUSE(bpf),
    REFUSE(add_key),
    REFUSE(keyctl),
    REFUSE(request_key),
    REFUSE(fanotify_init),
    REFUSE(open_by_handle_at),
    REFUSE(mount),
    REFUSE(umount2),
    REFUSE(fsopen),
    REFUSE(open_tree),
    REFUSE(pivot_root),
    REFUSE(setns),
    REFUSE(unshare),
    /* A filter cannot read the flags of clone3. With this error libc falls back on clone. */
    FAIL(clone3, ENOSYS),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
    LOAD(args[0]),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, NEW_NAMESPACES, 0, 1),
    RETURN(SECCOMP_RET_ERRNO | EPERM),
    RETURN(SECCOMP_RET_ALLOW),
};

int main(int count, char **arguments) {
    if (count < 2)
        errx(EXIT_FAILURE, "run what?");
    /* As in Docker, this takes CAP_SYS_ADMIN, and setuid programs still gain their privileges. */
    const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execvp(arguments[1], arguments + 1);
    err(EXIT_FAILURE, "cannot confine %s", arguments[1]);
}
