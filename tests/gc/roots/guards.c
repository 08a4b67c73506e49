/* The only pointer is beside a guard region (MADV_GUARD_INSTALL), which no mapping shows. */
#include "tests/gc/roots/places.h"

#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_RULES_UNLESS(test, value, count) BPF_JUMP(BPF_JMP | (test), value, 0, count)
#define REPLY(error) BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | (error))
#define ALLOW BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

static void install_guard(char *page) {
    OR_SKIP(madvise(page, page_size(), GUARD_INSTALL) == 0);
}

PROBE(between_guard_pages) {
    char *pages = map(3 * page_size(), READ_WRITE, MAP_PRIVATE, -1);
    install_guard(pages);
    install_guard(pages + 2 * page_size());
    probe_at(pages + page_size());
}

PROBE(in_a_block_with_a_guard_page) {
    static const size_t sizes[] = {128 * KIB, 4 * MIB};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        static char *blocks[LENGTH(sizes)];
        blocks[i] = valloc(sizes[i]);
        install_guard(blocks[i]);
        probe_at(blocks[i] + page_size());
    }
}

static void *probe_own_frame(void *unused) {
    void *local = NULL;
    probe_at(&local);
    spot = NULL;
    return unused;
}

/* As glibc makes every thread's stack from 2.42 on. */
PROBE(on_a_stack_with_a_guard_page) {
    char *pages = map(page_size() + MIB, READ_WRITE, MAP_PRIVATE | MAP_STACK, -1);
    install_guard(pages);
    join_thread(start_thread_on(pages + page_size(), MIB, probe_own_frame));
}

static void refuse_pagemap_scan(void) {
    const unsigned pagemap_scan = _IOWR('f', 16, uint64_t[12]);
    struct sock_filter rules[] = {LOAD(nr),      SKIP_RULES_UNLESS(BPF_JEQ, SYS_ioctl, 3),
                                  LOAD(args[1]), SKIP_RULES_UNLESS(BPF_JEQ, pagemap_scan, 1),
                                  REPLY(ENOTTY), ALLOW};
    install_filter(rules, LENGTH(rules));
}

/* Only PAGEMAP_SCAN names guards, and on Linux 6.13 and 6.14 not even that does. */
PROBE(beside_guard_pages_that_seem_swapped) {
    allow_any_barrier();
    restart_after(refuse_pagemap_scan);
    between_guard_pages();
    in_a_block_with_a_guard_page();
    on_a_stack_with_a_guard_page();
}

static void accept_new_advice_only_for_empty_ranges(void) {
    enum { POPULATE_READ = 22 };
    struct sock_filter rules[] = {LOAD(nr),      SKIP_RULES_UNLESS(BPF_JEQ, SYS_madvise, 6),
                                  LOAD(args[2]), SKIP_RULES_UNLESS(BPF_JGE, POPULATE_READ, 4),
                                  LOAD(args[1]), SKIP_RULES_UNLESS(BPF_JEQ, 0, 1),
                                  REPLY(0),      REPLY(EINVAL),
                                  ALLOW};
    install_filter(rules, LENGTH(rules));
}

/* As under gVisor, which has no pagemap either. */
PROBE(where_the_kernel_only_seems_to_have_guards) {
    static void *global;
    restart_after(accept_new_advice_only_for_empty_ranges);
    lose_privileges();
    probe_at(&global);
}

PROBE(guard_in_a_block_after_setuid_stops_collection) {
    spot = valloc(MIB);
    install_guard(spot);
    lose_privileges();
    check_refusal("guard");
}
