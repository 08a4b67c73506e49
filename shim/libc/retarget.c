#include "shim/libc/retarget.h"

#include "lib/os/core/memory.h"
#include "lib/os/process/dso.h"
#include "shim/common/family.h"
#include "shim/libc/foreign.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

static const char names[][PH_NAME_WIDTH] = {
    "__libc_malloc",   "__libc_free",   "__libc_calloc",  "__libc_realloc",
    "__libc_memalign", "__libc_valloc", "__libc_pvalloc", "__libc_mallinfo",
    "__libc_mallopt",  "malloc_trim",   "mallopt",        "mallinfo",
    "mallinfo2",       "malloc_stats",  "malloc_info",    PH_FAMILY(PH_FAMILY_NAME)};

static pthread_once_t attempted = PTHREAD_ONCE_INIT;
static bool refused; /* written under `attempted` */

/* The segment may hold code that other threads are running, so it keeps its own permissions. */
static bool set_writable(const struct ph_dso *object, const ph_segment *segment, bool writable) {
    uintptr_t start = object->base + segment->p_vaddr;
    uintptr_t page = start & -ph_page_size();
    int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) |
                     (writable || segment->p_flags & PF_W ? PROT_WRITE : 0);
    return mprotect((void *)page, start + segment->p_memsz - page, protection) == 0;
}

static void retarget(void) {
    struct ph_dso self;
    struct ph_dso glibc;
    /* With no glibc after us, either the executable is static or glibc's malloc is serving it. */
    if (!ph_dso_find(PH_LATER, ph_dso_is_glibc, NULL, &glibc) ||
        !ph_dso_find(PH_SELF, ph_dso_defines, "malloc", &self))
        return;
    ph_foreign_prepare();

    const ph_segment *segment = ph_dso_segment(&glibc, glibc.symbols);
    refused = !segment || !set_writable(&glibc, segment, true);
    if (refused)
        return;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        ph_symbol *symbol = ph_dso_symbol(&glibc, names[i]);
        uintptr_t ours = (uintptr_t)ph_dso_function(&self, names[i]);
        /* One store, as other threads may be looking symbols up. The difference may wrap. */
        if (symbol && ours)
            __atomic_store_n(&symbol->st_value, ours - glibc.base, __ATOMIC_RELAXED);
    }
    set_writable(&glibc, segment, false);
}

bool ph_retarget_glibc(void) {
    int saved_errno = errno;
    pthread_once(&attempted, retarget);
    errno = saved_errno;
    return !refused;
}

#ifndef PIC
/* The static library cannot wait for a dlopen, since it does not wrap that function. */
__attribute__((constructor)) static void retarget_at_start(void) {
    ph_retarget_glibc();
}
#endif
