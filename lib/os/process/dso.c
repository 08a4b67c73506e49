#include "lib/os/process/dso.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

uintptr_t ph_dso_value(const struct ph_dso *dso, int tag) {
    for (const ElfW(Dyn) *entry = dso->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/*
 * The loader relocates dynamic entries only where the dynamic section is writable. Comparing with
 * the base cannot tell: a prelinked DSO, such as gVisor's vDSO, may have been moved down.
 */
void *ph_dso_table(const struct ph_dso *dso, int tag) {
    const uintptr_t address = ph_dso_value(dso, tag);
    if (!address)
        return NULL;
    return (void *)(ph_dso_contains(dso, (void *)address) ? address : dso->base + address);
}

void *ph_dso_segment_start(const struct ph_dso *dso, unsigned type) {
    for (size_t i = 0; i < dso->segment_count; i++)
        if (dso->segments[i].p_type == type)
            return (void *)(dso->base + dso->segments[i].p_vaddr);
    return NULL;
}

static struct ph_dso describe(const struct dl_phdr_info *info) {
    struct ph_dso dso = {.name = info->dlpi_name,
                         .base = info->dlpi_addr,
                         .segments = info->dlpi_phdr,
                         .segment_count = info->dlpi_phnum};
    dso.dynamic = ph_dso_segment_start(&dso, PT_DYNAMIC);
    dso.symbols = ph_dso_table(&dso, DT_SYMTAB);
    dso.strings = ph_dso_table(&dso, DT_STRTAB);
    return dso;
}

struct search {
    unsigned orders;
    ph_dso_test *test;
    const void *argument;
    struct ph_dso *found;
    enum ph_load_order order; /* of the object visited last */
};

static int visit(struct dl_phdr_info *info, size_t info_size, void *state) {
    (void)info_size;
    struct search *search = state;
    struct ph_dso dso = describe(info);
    if (search->order != PH_EARLIER)
        search->order = PH_LATER;
    else if (ph_dso_contains(&dso, (const void *)visit))
        search->order = PH_SELF;

    if (!(search->orders & search->order) || !search->test(&dso, search->argument))
        return 0;
    if (search->found)
        *search->found = dso;
    return 1;
}

bool ph_dso_find(unsigned orders, ph_dso_test *test, const void *argument, struct ph_dso *found) {
    struct search search = {orders, test, argument, found, PH_EARLIER};
    return dl_iterate_phdr(visit, &search) != 0;
}

const ph_segment *ph_dso_segment(const struct ph_dso *dso, const void *address) {
    for (size_t i = 0; i < dso->segment_count; i++) {
        const ph_segment *segment = &dso->segments[i];
        uintptr_t offset = (uintptr_t)address - (dso->base + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool ph_dso_contains(const struct ph_dso *dso, const void *address) {
    return ph_dso_segment(dso, address) != NULL;
}

bool ph_dso_needs(const struct ph_dso *dso, const struct ph_dso *library) {
    const size_t soname = ph_dso_value(library, DT_SONAME);
    if (!dso->strings || !library->strings || !soname)
        return false;
    for (const ElfW(Dyn) *entry = dso->dynamic; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_NEEDED &&
            strcmp(dso->strings + entry->d_un.d_val, library->strings + soname) == 0)
            return true;
    }
    return false;
}

static bool is_definition(const struct ph_dso *dso, uint32_t index, const char *name) {
    const ph_symbol *symbol = &dso->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && strcmp(dso->strings + symbol->st_name, name) == 0;
}

/* The layout of DT_GNU_HASH. Buckets follow the filter, then one word for each hashed symbol. */
struct gnu_hash {
    uint32_t bucket_count;
    uint32_t first_symbol;
    uint32_t filter_length;
    uint32_t filter_shift;
    ElfW(Addr) filter[];
};

static uint32_t gnu_hash_of(const char *name) {
    uint32_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    return hash;
}

static ph_symbol *find_hashed(const struct ph_dso *dso, const struct gnu_hash *table,
                              const char *name) {
    if (table->bucket_count == 0)
        return NULL;
    const uint32_t *buckets = (const void *)(table->filter + table->filter_length);
    const uint32_t *words = buckets + table->bucket_count;

    uint32_t index = buckets[gnu_hash_of(name) % table->bucket_count];
    if (index == STN_UNDEF)
        return NULL;
    for (; !is_definition(dso, index, name); index++) {
        bool ends_bucket = words[index - table->first_symbol] & 1;
        if (ends_bucket)
            return NULL;
    }
    return &dso->symbols[index];
}

/* Objects with only the older table are too rare to deserve a second hash function. */
static ph_symbol *find_by_scan(const struct ph_dso *dso, const char *name) {
    const uint32_t *sysv_hash = ph_dso_table(dso, DT_HASH);
    const uint32_t symbol_count = sysv_hash ? sysv_hash[1] : 0;
    for (uint32_t index = 0; index < symbol_count; index++) {
        if (is_definition(dso, index, name))
            return &dso->symbols[index];
    }
    return NULL;
}

ph_symbol *ph_dso_symbol(const struct ph_dso *dso, const char *name) {
    if (!dso->symbols || !dso->strings)
        return NULL;
    const struct gnu_hash *table = ph_dso_table(dso, DT_GNU_HASH);
    return table ? find_hashed(dso, table, name) : find_by_scan(dso, name);
}

bool ph_dso_defines(const struct ph_dso *dso, const void *name) {
    return ph_dso_symbol(dso, name) != NULL;
}

bool ph_dso_is_glibc(const struct ph_dso *dso, const void *unused) {
    (void)unused;
    return ph_dso_defines(dso, "gnu_get_libc_version");
}

void *ph_dso_function(const struct ph_dso *dso, const char *name) {
    const ph_symbol *symbol = ph_dso_symbol(dso, name);
    /* An indirect function's symbol gives its resolver, which cannot be called in its place. */
    if (!symbol || ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return NULL;
    return (void *)(dso->base + symbol->st_value);
}

void *ph_function_find(unsigned orders, const char *name) {
    struct ph_dso dso;
    return ph_dso_find(orders, ph_dso_defines, name, &dso) ? ph_dso_function(&dso, name) : NULL;
}

bool ph_function_is_replaced(const char *name, const void *bound, const void *own) {
    if (bound == own)
        return false;
    /*
     * A non-PIE executable that takes a function's address makes its PLT entry that address for
     * everyone. So look for a definition: in an earlier object, or one that overrode ours when the
     * static library was linked.
     */
    return ph_dso_find(PH_EARLIER, ph_dso_defines, name, NULL) ||
           ph_dso_find(PH_SELF, ph_dso_contains, bound, NULL);
}

void *ph_vdso_function(const char *name) {
    const int saved_errno = errno;
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    errno = saved_errno;
    if (!header)
        return NULL;
    struct dl_phdr_info info = {.dlpi_phdr = (const void *)((const char *)header + header->e_phoff),
                                .dlpi_phnum = header->e_phnum};
    /* The header starts the one segment that is loaded. */
    for (size_t i = 0; i < info.dlpi_phnum; i++)
        if (info.dlpi_phdr[i].p_type == PT_LOAD && !info.dlpi_phdr[i].p_offset)
            info.dlpi_addr = (uintptr_t)header - info.dlpi_phdr[i].p_vaddr;
    const struct ph_dso vdso = describe(&info);
    return ph_dso_function(&vdso, name);
}
