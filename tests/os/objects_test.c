/* Symbols are found wherever an object was linked, and whether or not the loader relocated it. */
#include "lib/os/process/dso.h"
#include "tests/heap/support/isolate.h"

static struct {
    ElfW(Dyn) dynamic[4];
    ph_symbol symbols[2];
    uint32_t hash[2];
    char strings[8];
    char function;
} image = {.hash = {0, 2}, .strings = "\0answer"};

static uintptr_t linked_at;
static bool is_relocated;

static uintptr_t as_linked(const void *part) {
    return linked_at + (uintptr_t)((const char *)part - (const char *)&image);
}

static ElfW(Dyn) entry_for(ElfW(Sxword) tag, const void *table) {
    return (ElfW(Dyn)){tag, {is_relocated ? (uintptr_t)table : as_linked(table)}};
}

typedef int object_visitor(struct dl_phdr_info *, size_t, void *);
int __wrap_dl_iterate_phdr(object_visitor *visit, void *state);

int __wrap_dl_iterate_phdr(object_visitor *visit, void *state) {
    static ph_segment segments[2];
    segments[0] = (ph_segment){.p_type = PT_LOAD, .p_vaddr = linked_at, .p_memsz = sizeof image};
    segments[1] = (ph_segment){.p_type = PT_DYNAMIC, .p_vaddr = as_linked(image.dynamic)};
    image.dynamic[0] = entry_for(DT_SYMTAB, image.symbols);
    image.dynamic[1] = entry_for(DT_STRTAB, image.strings);
    image.dynamic[2] = entry_for(DT_HASH, image.hash);
    image.symbols[1] =
        (ph_symbol){.st_name = 1, .st_shndx = 1, .st_value = as_linked(&image.function)};
    struct dl_phdr_info object = {.dlpi_addr = (uintptr_t)&image - linked_at,
                                  .dlpi_name = "",
                                  .dlpi_phdr = segments,
                                  .dlpi_phnum = COUNT(segments)};
    return visit(&object, sizeof object, state);
}

ISOLATED_TEST(symbols_are_found_wherever_an_object_was_linked) {
    const uintptr_t here = (uintptr_t)&image, gvisor_vdso = UINT64_C(0xffffffffff700000);
    const uintptr_t addresses[] = {0, here, here - 0x10000, here + 0x10000, gvisor_vdso};
    for (size_t index = 0; index < 2 * COUNT(addresses); index++) {
        linked_at = addresses[index / 2];
        is_relocated = index % 2;
        assert_ptr_equal(ph_function_find(PH_ANYWHERE, "answer"), &image.function);
    }
}
