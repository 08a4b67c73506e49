#include "lib/os/file/child_liveness.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/syscall.h"

#include <sys/mman.h>

/* The collector reads every shared mapping, so the file needs one readable page. */
static bool create_file(struct ph_child_liveness *children) {
    const int file = (int)PH_SYSCALL(SYS_memfd_create, "phalloc", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    children->has_children = PH_SYSCALL(SYS_ftruncate, file, ph_page_size()) == 0 &&
                             ph_kept_fd_dup(&children->file, file);
    ph_close(file);
    return children->has_children;
}

bool ph_child_liveness_add(struct ph_child_liveness *children, void **mapping) {
    if (ph_child_liveness_all_gone(children) ? !create_file(children)
                                             : !ph_kept_fd_is_open(&children->file))
        return false;
    const long address =
        PH_SYSCALL(SYS_mmap, 0, ph_page_size(), PROT_READ, MAP_SHARED, children->file.number);
    if (address >= 0)
        *mapping = (void *)address;
    return address >= 0;
}

void ph_child_liveness_remove(void **mapping) {
    if (*mapping)
        ph_unmap(*mapping, ph_page_size());
    *mapping = NULL;
}

bool ph_child_liveness_all_gone(struct ph_child_liveness *children) {
    if (children->has_children && ph_kept_fd_is_open(&children->file) &&
        PH_SYSCALL(SYS_fcntl, children->file.number, F_ADD_SEALS, F_SEAL_WRITE) == 0)
        ph_child_liveness_close(children);
    return !children->has_children;
}

void ph_child_liveness_close(struct ph_child_liveness *children) {
    ph_kept_fd_close(&children->file);
    children->has_children = false;
}
