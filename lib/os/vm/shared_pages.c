#include "lib/os/vm/shared_pages.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/syscall.h"
#include "lib/os/file/file.h"

#include <sys/mman.h>

int ph_page_file_create(size_t size) {
    if (size > ph_file_size_limit()) /* passing it would raise SIGXFSZ */
        return -EFBIG;
    const int file = (int)PH_SYSCALL(SYS_memfd_create, PH_PAGE_FILE_NAME, MFD_CLOEXEC);
    const int error = file < 0 ? file : (int)PH_SYSCALL(SYS_ftruncate, file, size);
    if (error)
        ph_close(file);
    return error ? error : file;
}

bool ph_page_file_write(int file, size_t offset, const void *bytes, size_t size) {
    return PH_SYSCALL(SYS_pwrite64, file, bytes, size, offset) == (long)size;
}

bool ph_page_file_map(int file, size_t offset, void *address, size_t size) {
    if (PH_SYSCALL(SYS_mmap, address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file,
                   offset) != (long)address)
        return false;
    /* A core dump leaves out a private mapping of a file unless it has once been written. */
    volatile char *first = address;
    *first = *first;
    ph_release_pages(address, ph_page_size());
    return true;
}

/* mremap refuses a range in several mappings with EFAULT, and one that has no room with ENOMEM. */
bool ph_is_one_mapping(void *address, size_t size) {
    const long result = PH_SYSCALL(SYS_mremap, address, size, size + ph_page_size(), 0);
    if (result >= 0)
        ph_unmap((char *)address + size, ph_page_size());
    return result >= 0 || result == -ENOMEM;
}
