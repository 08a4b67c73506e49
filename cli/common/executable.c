#include "cli/common/executable.h"

#include "cli/common/command.h"
#include "lib/unwind/elf_file.h"

#include <elf.h>
#include <link.h>

/* The linker's name for our own header. */
extern const ElfW(Ehdr) __ehdr_start;

/* Functions that give away an executable's kind. An earlier row wins. */
static const struct {
    const char *function;
    enum executable_kind kind;
} signs[] = {
    {"phalloc_version", EXECUTABLE_WITH_PHALLOC},
    {"malloc", EXECUTABLE_WITH_MALLOC},
    /* Go, where the second survives stripping; then jemalloc, mimalloc and tcmalloc. */
    {"runtime.mallocgc", EXECUTABLE_WITH_SECOND_HEAP},
    {"_cgo_topofstack", EXECUTABLE_WITH_SECOND_HEAP},
    {"je_malloc", EXECUTABLE_WITH_SECOND_HEAP},
    {"_rjem_malloc", EXECUTABLE_WITH_SECOND_HEAP},
    {"mi_malloc", EXECUTABLE_WITH_SECOND_HEAP},
    {"mi_malloc_aligned", EXECUTABLE_WITH_SECOND_HEAP},
    {"tc_malloc", EXECUTABLE_WITH_SECOND_HEAP},
};

static void note_function(void *context, const char *name, uint64_t start, uint64_t size) {
    (void)start;
    (void)size;
    size_t *first_sign = context;
    for (size_t index = 0; index < *first_sign; index++)
        if (strcmp(name, signs[index].function) == 0)
            *first_sign = index;
}

static bool names_loader(struct ph_cursor file, const Elf64_Ehdr *header) {
    struct ph_cursor segments =
        ph_cursor_at(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
    for (Elf64_Phdr segment; ph_take_into(&segments, &segment, sizeof segment);)
        if (segment.p_type == PT_INTERP)
            return true;
    return false;
}

enum executable_kind executable_kind(struct ph_cursor file) {
    struct ph_cursor start = file;
    Elf64_Ehdr header;
    if (!ph_take_into(&start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return EXECUTABLE_PLAIN;
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != __ehdr_start.e_machine)
        return EXECUTABLE_FOREIGN;

    size_t sign = COUNT(signs);
    ph_elf_visit_functions(file, note_function, &sign);
    const enum executable_kind kind = sign < COUNT(signs) ? signs[sign].kind : EXECUTABLE_PLAIN;
    return kind == EXECUTABLE_WITH_PHALLOC || names_loader(file, &header) ? kind
                                                                          : EXECUTABLE_STATIC;
}

/* Takes bytes for as long as they are, or are not, in a set. */
static struct ph_cursor take_while(struct ph_cursor *text, bool is_in, const char *set) {
    size_t length = 0;
    while (length < text->left && (strchr(set, text->next[length]) != NULL) == is_in)
        length++;
    return ph_take(text, length);
}

struct ph_cursor script_interpreter(struct ph_cursor file) {
    const struct ph_cursor magic = ph_take(&file, 2);
    if (magic.failed || memcmp(magic.next, "#!", 2) != 0)
        return (struct ph_cursor){0};
    take_while(&file, true, " \t");
    return take_while(&file, false, " \t\n");
}
