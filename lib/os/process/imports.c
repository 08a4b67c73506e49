#include "lib/os/process/imports.h"

#include "lib/os/core/memory.h"
#include "lib/os/process/dso.h"
#include "policies/arithmetic.h"

#include <string.h>
#include <sys/mman.h>

#if defined(__x86_64__)
enum { PLT_SLOT = R_X86_64_JUMP_SLOT, GOT_SLOT = R_X86_64_GLOB_DAT };
#else
enum { PLT_SLOT = R_AARCH64_JUMP_SLOT, GOT_SLOT = R_AARCH64_GLOB_DAT };
#endif

struct redirection {
    const char *name;
    uintptr_t target;
    bool includes_own_calls;
};

/* The loader makes the whole pages of PT_GNU_RELRO read-only once it has relocated an object. */
static bool is_in_relro(const struct ph_dso *dso, uintptr_t page) {
    for (size_t index = 0; index < dso->segment_count; index++) {
        const ph_segment *segment = &dso->segments[index];
        const uintptr_t start = dso->base + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO && page + ph_page_size() > start &&
            page + ph_page_size() <= start + segment->p_memsz)
            return true;
    }
    return false;
}

static void write_word(const struct ph_dso *dso, uintptr_t *word, uintptr_t value) {
    const ph_segment *segment = ph_dso_segment(dso, word);
    if (!segment)
        return;
    const uintptr_t page = ph_round_down((uintptr_t)word, ph_page_size());
    const bool is_writable = segment->p_flags & PF_W && !is_in_relro(dso, page);
    const int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    if (is_writable) {
        *word = value;
    } else if (mprotect((void *)page, ph_page_size(), protection | PROT_WRITE) == 0) {
        *word = value;
        mprotect((void *)page, ph_page_size(), protection);
    }
}

static void patch_got(const struct ph_dso *dso, const struct redirection *redirection,
                      int table_tag, int size_tag) {
    const ElfW(Rela) *table = ph_dso_table(dso, table_tag);
    const size_t count = ph_dso_value(dso, size_tag) / sizeof *table;
    for (size_t index = 0; table && index < count; index++) {
        const uint64_t type = ELF64_R_TYPE(table[index].r_info);
        const ph_symbol *symbol = &dso->symbols[ELF64_R_SYM(table[index].r_info)];
        if ((type == PLT_SLOT || type == GOT_SLOT) &&
            (symbol->st_shndx == SHN_UNDEF || redirection->includes_own_calls) &&
            strcmp(dso->strings + symbol->st_name, redirection->name) == 0)
            write_word(dso, (uintptr_t *)(dso->base + table[index].r_offset), redirection->target);
    }
}

static bool redirect_in(const struct ph_dso *dso, const void *redirection) {
    if (dso->symbols && dso->strings) {
        patch_got(dso, redirection, DT_JMPREL, DT_PLTRELSZ);
        patch_got(dso, redirection, DT_RELA, DT_RELASZ);
    }
    return false;
}

void ph_redirect_imports_in(const struct ph_dso *dso, const char *name, const void *replacement) {
    redirect_in(dso, &(struct redirection){name, (uintptr_t)replacement, true});
}

/* GOT entries redirect the calls that are already bound, and the library's symbol later ones. */
void *ph_redirect_imports_from(const struct ph_dso *library, const char *name,
                               const void *replacement) {
    void *original = ph_dso_function(library, name);
    if (!original)
        return NULL;
    if (ph_function_find(PH_ANYWHERE, name) == original)
        ph_dso_find(PH_ANYWHERE, redirect_in,
                    &(struct redirection){name, (uintptr_t)replacement, false}, NULL);
    write_word(library, &ph_dso_symbol(library, name)->st_value,
               (uintptr_t)replacement - library->base);
    return original;
}

void *ph_redirect_imports(const char *name, const void *replacement) {
    struct ph_dso glibc;
    return ph_dso_find(PH_ANYWHERE, ph_dso_is_glibc, NULL, &glibc)
               ? ph_redirect_imports_from(&glibc, name, replacement)
               : NULL;
}
