#include "lib/unwind/elf_file.h"

#include "policies/arithmetic.h"

#include <elf.h>

void ph_elf_read_notes(struct ph_cursor notes, uint64_t alignment, struct ph_build_id *id) {
    const size_t unit = alignment == 8 ? 8 : 4;
    Elf64_Nhdr note;
    while (ph_take_into(&notes, &note, sizeof note)) {
        const struct ph_cursor name =
            ph_take(&notes, ph_round_up(sizeof note + note.n_namesz, unit) - sizeof note);
        const struct ph_cursor value = ph_take(&notes, ph_round_up(note.n_descsz, unit));
        if (value.failed || note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof "GNU" ||
            memcmp(name.next, "GNU", sizeof "GNU") != 0)
            continue;
        *id = (struct ph_build_id){.length = (uint8_t)ph_min(note.n_descsz, sizeof id->bytes)};
        memcpy(id->bytes, value.next, id->length);
    }
}

static struct ph_cursor section_headers(struct ph_cursor file) {
    struct ph_cursor start = file;
    Elf64_Ehdr header;
    ph_take_into(&start, &header, sizeof header);
    file.failed |= memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
                   header.e_ident[EI_CLASS] != ELFCLASS64 ||
                   header.e_shentsize != sizeof(Elf64_Shdr);
    return ph_cursor_at(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
}

static struct ph_cursor contents(struct ph_cursor file, const Elf64_Shdr *section) {
    return ph_cursor_at(file, section->sh_offset, section->sh_size);
}

struct ph_build_id ph_elf_build_id(struct ph_cursor file) {
    struct ph_build_id id = {0};
    Elf64_Shdr section;
    for (struct ph_cursor rest = section_headers(file);
         ph_take_into(&rest, &section, sizeof section);) {
        if (section.sh_type == SHT_NOTE)
            ph_elf_read_notes(contents(file, &section), section.sh_addralign, &id);
    }
    return id;
}

static void visit_table(struct ph_cursor symbols, struct ph_cursor strings,
                        ph_function_visitor *visit, void *context) {
    /* If the table ends with a terminator, no name can run past its end. */
    if (strings.left == 0 || strings.next[strings.left - 1] != '\0')
        return;
    Elf64_Sym symbol;
    while (ph_take_into(&symbols, &symbol, sizeof symbol)) {
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
            symbol.st_name < strings.left && strings.next[symbol.st_name] != '\0')
            visit(context, (const char *)strings.next + symbol.st_name, symbol.st_value,
                  symbol.st_size);
    }
}

void ph_elf_visit_functions(struct ph_cursor file, ph_function_visitor *visit, void *context) {
    const struct ph_cursor headers = section_headers(file);
    Elf64_Shdr section;
    for (struct ph_cursor rest = headers; ph_take_into(&rest, &section, sizeof section);) {
        if (section.sh_type != SHT_SYMTAB && section.sh_type != SHT_DYNSYM)
            continue;
        Elf64_Shdr strings;
        struct ph_cursor link =
            ph_cursor_at(headers, section.sh_link * sizeof strings, sizeof strings);
        if (ph_take_into(&link, &strings, sizeof strings))
            visit_table(contents(file, &section), contents(file, &strings), visit, context);
    }
}
