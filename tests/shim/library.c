/* What libphalloc.so is like as a file, and as a guest in a process. */
#include "tests/shim/support.h"

#include <dirent.h>
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <signal.h>

static struct link_map *owner_of(const char *name) {
    Dl_info info;
    void *owner = NULL;
    void *address = dlsym(RTLD_DEFAULT, name);
    return address && dladdr1(address, &info, &owner, RTLD_DL_LINKMAP) ? owner : NULL;
}

static struct link_map *library(void) {
    return owner_of("phalloc_owns");
}

static void check_exported(const char *list, bool exported) {
    char *names = strdup(list);
    for (const char *name; (name = strsep(&names, " ")) != NULL;) {
        if ((owner_of(name) == library()) != exported)
            fail_check(__FILE__, __LINE__, name);
    }
}

SCENARIO(the_whole_family_is_exported, NO_CONTROL) {
    check_exported(
        "malloc free calloc realloc aligned_alloc memalign posix_memalign valloc pvalloc "
        "malloc_usable_size cfree free_sized free_aligned_sized malloc_trim mallopt "
        "mallinfo mallinfo2 malloc_stats malloc_info __libc_malloc __libc_free "
        "__libc_calloc __libc_realloc __libc_memalign __libc_valloc __libc_pvalloc "
        "__libc_mallinfo __libc_mallopt",
        true);
}

SCENARIO(every_operator_is_exported, NO_CONTROL) {
#define FORMS(start, end) start end " " start "St11align_val_t" end
#define BOTH_KINDS(object, array, end) FORMS(object, end) " " FORMS(array, end)
    check_exported(BOTH_KINDS("_Znwm", "_Znam", ""), true);
    check_exported(BOTH_KINDS("_Znwm", "_Znam", "RKSt9nothrow_t"), true);
    check_exported(BOTH_KINDS("_ZdlPv", "_ZdaPv", ""), true);
    check_exported(BOTH_KINDS("_ZdlPvm", "_ZdaPvm", ""), true);
    check_exported(BOTH_KINDS("_ZdlPv", "_ZdaPv", "RKSt9nothrow_t"), true);
}

SCENARIO(nothing_else_of_other_libraries_is_exported, NO_CONTROL) {
    check_exported("strdup strndup realpath reallocarray mallocx rallocx xallocx sallocx dallocx "
                   "sdallocx nallocx mallctl mallctlbymib mallctlnametomib malloc_stats_print",
                   false);
}

static int check_tls(struct dl_phdr_info *info, size_t info_size, void *unused) {
    (void)info_size;
    (void)unused;
    for (size_t i = 0; info->dlpi_addr == library()->l_addr && i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type == PT_TLS)
            CHECK_AT_MOST(info->dlpi_phdr[i].p_memsz, 20 * sizeof(void *));
    }
    return 0;
}

SCENARIO(thread_local_storage_is_a_few_words, NO_CONTROL) {
    dl_iterate_phdr(check_tls, NULL);
}

static int check_is_ours_or_glibcs(struct dl_phdr_info *info, size_t info_size, void *unused) {
    (void)info_size;
    (void)unused;
    const char *name = basename(info->dlpi_name);
    bool is_a_file = name != info->dlpi_name;
    if (is_a_file && !strstr(LIBC_SO " " LD_SO " libphalloc.so", name))
        fail_check(__FILE__, __LINE__, name);
    return 0;
}

SCENARIO(it_brings_no_library_with_it, BOTH) {
    dl_iterate_phdr(check_is_ours_or_glibcs, NULL);
}

static bool has_flag(int tag, unsigned flag) {
    const ElfW(Dyn) *entry = library()->l_ld;
    while (entry->d_tag != tag && entry->d_tag != DT_NULL)
        entry++;
    return entry->d_tag == tag && entry->d_un.d_val & flag;
}

SCENARIO(it_starts_first_and_cannot_be_unloaded, NO_CONTROL) {
    CHECK(has_flag(DT_FLAGS_1, DF_1_INITFIRST) && has_flag(DT_FLAGS_1, DF_1_NODELETE));
}

static void close_other_descriptors(void) {
    closefrom(STDERR_FILENO + 1);
}

SCENARIO(it_holds_no_thread_descriptor_or_signal, BOTH) {
    restart_after(close_other_descriptors);
    churn(5000);
    CHECK_EQUAL(proc_value("/proc/self/status", "Threads:"), 1);

    DIR *descriptors = opendir("/proc/self/fd");
    for (const struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
        long number = strtol(entry->d_name, NULL, 10);
        CHECK(number <= STDERR_FILENO || number == dirfd(descriptors));
    }
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0)
            CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
}
