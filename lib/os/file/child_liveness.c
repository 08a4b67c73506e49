/* The tokens are shared mappings of a file in memory, which cannot be sealed while it has any. */
#include "lib/os/file/child_liveness.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/syscall.h"
#include "lib/os/file/proc.h"

#include <fcntl.h>
#include <sys/mman.h>

/* The collector reads every shared mapping, so a token has a page that can be read. */
static bool start(struct ph_child_liveness *roll) {
    const int file =
        (int)PH_SYSCALL(SYS_memfd_create, (uintptr_t) "phalloc", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    roll->has_members = PH_SYSCALL(SYS_ftruncate, (uintptr_t)file, ph_page_size()) == 0 &&
                        ph_kept_fd_dup(&roll->file, file);
    ph_close(file);
    return roll->has_members;
}

bool ph_child_liveness_add(struct ph_child_liveness *roll, void **mapping) {
    if (ph_child_liveness_all_gone(roll) ? !start(roll) : !ph_kept_fd_is_open(&roll->file))
        return false;
    const long address = PH_SYSCALL(SYS_mmap, 0, ph_page_size(), PROT_READ, MAP_SHARED,
                                    (uintptr_t)roll->file.number);
    if (address >= 0)
        *mapping = (void *)address;
    return address >= 0;
}

bool ph_child_liveness_all_gone(struct ph_child_liveness *roll) {
    if (roll->has_members && ph_kept_fd_is_open(&roll->file) &&
        PH_SYSCALL(SYS_fcntl, (uintptr_t)roll->file.number, F_ADD_SEALS, F_SEAL_WRITE) == 0)
        ph_child_liveness_close(roll);
    return !roll->has_members;
}

void ph_child_liveness_close(struct ph_child_liveness *roll) {
    ph_kept_fd_close(&roll->file);
    roll->has_members = false;
}
