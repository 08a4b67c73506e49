#include "lib/os/vm/inherit.h"

#include "lib/os/core/syscall.h"
#include "lib/os/file/proc.h"

#include <sys/mman.h>

/* MADV_COLLAPSE, from Linux 6.1. */
enum { COLLAPSE = 25 };

static long advise(struct ph_range range, unsigned advice) {
    return PH_RAW_SYSCALL(SYS_madvise, range.from, range.to - range.from, advice);
}

void ph_set_inherited(struct ph_range range, bool inherited) {
    advise(range, inherited ? MADV_DOFORK : MADV_DONTFORK);
}

bool ph_is_page_mapped(uintptr_t page) {
    return PH_RAW_SYSCALL(SYS_msync, page, 1, MS_ASYNC) == 0;
}

static bool is_not_never(void *unused, struct ph_line line) {
    (void)unused;
    return !ph_line_contains(line, "[never]");
}

bool ph_may_collapse(void) {
    const int setting = ph_proc_open(AT_FDCWD, "/sys/kernel/mm/transparent_hugepage/enabled");
    return setting < 0 || ph_proc_lines(setting, is_not_never, NULL);
}

bool ph_collapse(struct ph_range chunk) {
    advise(chunk, MADV_HUGEPAGE);
    const long result = advise(chunk, COLLAPSE);
    advise(chunk, MADV_NOHUGEPAGE);
    return result == 0;
}
