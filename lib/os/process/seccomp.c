#include "lib/os/process/seccomp.h"

#include "lib/os/process/imports.h"
#include "lib/os/process/stack.h"
#include "policies/arithmetic.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
static const uint32_t architecture = AUDIT_ARCH_X86_64;
#else
static const uint32_t architecture = AUDIT_ARCH_AARCH64;
#endif

/* These bound the time, and the stack, that a filter with many tests of arguments can take. */
enum { MAX_STEPS = 8 * BPF_MAXINSNS, MAX_DEPTH = 32 };

/* The accumulator holds 32 bits, or this. */
static const uint64_t unknown = UINT64_MAX;

struct evaluation {
    const struct sock_fprog *filter;
    uint32_t number;
    unsigned steps;
};

static enum ph_verdict verdict_of_action(uint32_t action) {
    const uint32_t kind = action & SECCOMP_RET_ACTION_FULL;
    if (kind == SECCOMP_RET_ALLOW || kind == SECCOMP_RET_LOG)
        return PH_CALL_IS_ALLOWED;
    return kind == SECCOMP_RET_ERRNO && action != kind ? PH_CALL_MAY_FAIL : PH_CALL_MAY_KILL;
}

static bool passes(struct sock_filter test, uint64_t value) {
    switch (BPF_OP(test.code)) {
    case BPF_JEQ:
        return value == test.k;
    case BPF_JGT:
        return value > test.k;
    case BPF_JGE:
        return value >= test.k;
    default:
        return value & test.k;
    }
}

static uint64_t loaded_value(const struct evaluation *evaluation, struct sock_filter step) {
    if (step.code != (BPF_LD | BPF_W | BPF_ABS))
        return unknown;
    if (step.k == offsetof(struct seccomp_data, nr))
        return evaluation->number;
    return step.k == offsetof(struct seccomp_data, arch) ? architecture : unknown;
}

/* Follows both ways from a test of an unknown value. */
static enum ph_verdict run_from(struct evaluation *evaluation, uint64_t index, uint64_t value,
                                unsigned depth) {
    enum ph_verdict worst = PH_CALL_IS_ALLOWED;
    while (index < evaluation->filter->len && depth < MAX_DEPTH &&
           ++evaluation->steps < MAX_STEPS) {
        const struct sock_filter step = evaluation->filter->filter[index++];
        if (step.code == (BPF_RET | BPF_K))
            return (enum ph_verdict)ph_max(worst, verdict_of_action(step.k));
        /* A division by zero kills. */
        if (BPF_CLASS(step.code) == BPF_RET || step.code == (BPF_ALU | BPF_DIV | BPF_X))
            break;
        if (BPF_CLASS(step.code) != BPF_JMP) {
            value = loaded_value(evaluation, step);
        } else if (BPF_OP(step.code) == BPF_JA) {
            index += step.k;
        } else if (value != unknown && BPF_SRC(step.code) == BPF_K) {
            index += passes(step, value) ? step.jt : step.jf;
        } else {
            worst = (enum ph_verdict)ph_max(
                worst, run_from(evaluation, index + step.jt, value, depth + 1));
            index += step.jf;
        }
    }
    return PH_CALL_MAY_KILL;
}

enum ph_verdict ph_filter_verdict(const struct sock_fprog *filter, long number) {
    return run_from(&(struct evaluation){filter, (uint32_t)number, 0}, 0, unknown, 0);
}

/* Watching. Both of libc's functions are variadic, and read every argument that there could be. */

static struct ph_filter_watcher watcher;
static long (*next_syscall)(long, ...);
static int (*next_prctl)(int, ...);

static bool can_read(const void *start, size_t size) {
    for (size_t offset = 0; offset < size; offset += PH_MIN_PAGE_SIZE)
        if (!ph_is_readable((uintptr_t)start + offset))
            return false;
    return size > 0 && ph_is_readable((uintptr_t)start + size - 1);
}

/* Returns the filter that a call may install. libseccomp passes NULL to try out its flags. */
static const struct sock_fprog *filter_of(long number, long first, long second, long third) {
    const struct sock_fprog *filter = (const void *)third;
    const bool sets_filter =
        (number == SYS_seccomp && (int)first == SECCOMP_SET_MODE_FILTER) ||
        (number == SYS_prctl && (int)first == PR_SET_SECCOMP && second == SECCOMP_MODE_FILTER);
    return sets_filter && can_read(filter, sizeof *filter) &&
                   can_read(filter->filter, filter->len * sizeof *filter->filter)
               ? filter
               : NULL;
}

static long make_syscall(long number, long a, long b, long c, long d, long e, long f) {
    const struct sock_fprog *filter = filter_of(number, a, b, c);
    if (!filter)
        return next_syscall(number, a, b, c, d, e, f);
    const bool has_lock = watcher.before(filter);
    const long result = next_syscall(number, a, b, c, d, e, f);
    watcher.after(result >= 0, has_lock);
    return result;
}

PH_DEFINE_SYSCALL_WRAPPER(wrap_syscall, make_syscall)

static int wrap_prctl(int option, long a, long b, long c, long d) {
    const struct sock_fprog *filter = filter_of(SYS_prctl, option, a, b);
    if (!filter)
        return next_prctl(option, a, b, c, d);
    const bool has_lock = watcher.before(filter);
    const int result = next_prctl(option, a, b, c, d);
    watcher.after(result == 0, has_lock);
    return result;
}

void ph_filters_watch(struct ph_filter_watcher new_watcher) {
    watcher = new_watcher;
    next_prctl = ph_redirect_imports("prctl", wrap_prctl);
    next_syscall = syscall; /* for a preloaded mprotect, which the redirection may call */
    next_syscall = ph_redirect_imports("syscall", wrap_syscall);
}
