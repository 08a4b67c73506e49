/* The tokens are shared mappings of a file in memory, which cannot be sealed while it has any. */
#include "lib/os/roll.h"

#include "lib/os/memory.h"
#include "lib/os/proc.h"
#include "lib/os/system_call.h"

#include <fcntl.h>
#include <sys/mman.h>

/* The collector reads every shared mapping, so a token has a page that can be read. */
static bool start(struct ph_roll *roll) {
    const int file = (int)PH_SYSTEM_CALL(SYS_memfd_create, (uintptr_t) "phalloc",
                                         MFD_CLOEXEC | MFD_ALLOW_SEALING);
    roll->has_members = PH_SYSTEM_CALL(SYS_ftruncate, (uintptr_t)file, ph_page_size()) == 0 &&
                        ph_keep(&roll->file, file);
    ph_proc_close(file);
    return roll->has_members;
}

bool ph_roll_join(struct ph_roll *roll, void **mapping) {
    if (ph_roll_is_empty(roll) ? !start(roll) : !ph_kept_is_open(&roll->file))
        return false;
    const long address = PH_SYSTEM_CALL(SYS_mmap, 0, ph_page_size(), PROT_READ, MAP_SHARED,
                                        (uintptr_t)roll->file.number);
    if (address >= 0)
        *mapping = (void *)address;
    return address >= 0;
}

bool ph_roll_is_empty(struct ph_roll *roll) {
    if (roll->has_members && ph_kept_is_open(&roll->file) &&
        PH_SYSTEM_CALL(SYS_fcntl, (uintptr_t)roll->file.number, F_ADD_SEALS, F_SEAL_WRITE) == 0)
        ph_roll_close(roll);
    return !roll->has_members;
}

void ph_roll_close(struct ph_roll *roll) {
    ph_kept_close(&roll->file);
    roll->has_members = false;
}
