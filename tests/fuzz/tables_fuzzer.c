/*
 * Reads damaged unwind tables, ELF files and scripts. Random bytes would fail the first check, so
 * an input is a length and a list of changes, each an offset and a byte, to make to a small sound
 * example.
 */
#include "cli/common/executable.h"
#include "lib/os/process/stack.h"
#include "lib/unwind/eh_frame.h"
#include "lib/unwind/elf_file.h"
#include "tests/heap/support/require.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { SP = PH_DWARF_STACK_POINTER, FP = PH_DWARF_FRAME_POINTER, FUNCTION = 200 };

/* clang-format off */
static const uint8_t unwind_tables[] = {
    /* 0: the header, with one row */
    1, 0x1b, 0x03, 0x3b, 16, 0, 0, 0, 1, 0, 0, 0, FUNCTION, 0, 0, 0, 52, 0, 0, 0,
    /* 20: the common part */
    28, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'P', 'L', 'R', 0, 1, 0x78, 16, 7, 0x9b, 0, 0, 0, 0, 0x1b, 0x1b,
    0x0c, SP, 8, 0x90, 1, 0, 0,
    /* 52: the description */
    44, 0, 0, 0, 36, 0, 0, 0, FUNCTION - 60, 0, 0, 0, 16, 0, 0, 0, 0,
    0x41, 0x0e, 16, 0x80 + FP, 2,           /* at 1 the frame pointer is pushed */
    0x43, 0x0d, FP, 0x0a,                   /* at 4 it is set; remember */
    0x44, 0x0f, 3, 0x70 + FP, 0x78, 0x06,   /* at 8 the stack is realigned */
    0x10, FP, 2, 0x70 + FP, 0,
    0x02, 4, 0x0b, 0xc0 + FP,               /* at 12, restore */
    0, 0, 0, 0, 0, 0, 0,
};
/* clang-format on */

static struct elf_file {
    Elf64_Ehdr header;
    Elf64_Shdr sections[3];
    Elf64_Sym symbol;
    Elf64_Nhdr note;
    char note_bytes[12];
    char strings[8];
} elf_file = {
#define EXTENT(field) \
    .sh_offset = offsetof(struct elf_file, field), .sh_size = sizeof elf_file.field
    .header = {.e_ident = ELFMAG "\2",
               .e_shoff = offsetof(struct elf_file, sections),
               .e_shentsize = sizeof(Elf64_Shdr),
               .e_shnum = 3},
    .sections = {{.sh_type = SHT_SYMTAB, .sh_link = 1, EXTENT(symbol)},
                 {.sh_type = SHT_STRTAB, EXTENT(strings)},
                 {.sh_type = SHT_NOTE,
                  .sh_offset = offsetof(struct elf_file, note),
                  .sh_size = 24}},
    .symbol = {.st_name = 1, .st_info = STT_FUNC, .st_shndx = 1},
    .note = {4, 8, NT_GNU_BUILD_ID},
    .note_bytes = "GNU\0identity",
    .strings = "\0leaker",
#undef EXTENT
};

static const char first_line[] = "#! /bin/sh -e\n";

static struct ph_unwind_rule rule_at(struct ph_cursor tables, size_t offset) {
    const ph_segment segments[] = {{.p_type = PT_LOAD, .p_flags = PF_R, .p_memsz = tables.left},
                                   {.p_type = PT_GNU_EH_FRAME}};
    const struct ph_dso object = {
        .base = (uintptr_t)tables.next, .segments = segments, .segment_count = COUNT(segments)};
    return ph_unwind_rule_at(&object, object.base + FUNCTION + offset);
}

static void add_length(void *total, const char *name, uint64_t start, uint64_t size) {
    (void)start;
    (void)size;
    REQUIRE(*name);
    *(size_t *)total += strlen(name);
}

static size_t length_of_names(struct ph_cursor file) {
    size_t total = 0;
    ph_elf_visit_functions(file, add_length, &total);
    return total;
}

static bool is_at(struct ph_location location, enum ph_origin origin, int offset) {
    return location.origin == (int)origin && location.offset == offset;
}

/* The examples must be sound, or the changes would reach little. */
int LLVMFuzzerInitialize(__attribute__((unused)) int *count,
                         __attribute__((unused)) char ***arguments) {
    const struct ph_cursor tables = {unwind_tables, sizeof unwind_tables, false};
    REQUIRE(is_at(rule_at(tables, 0).return_address, PH_ORIGIN_CFA, -8));
    REQUIRE(is_at(rule_at(tables, 3).caller, PH_ORIGIN_STACK_POINTER, 16));
    REQUIRE(is_at(rule_at(tables, 4).frame_pointer, PH_ORIGIN_CFA, -16));
    REQUIRE(is_at(rule_at(tables, 8).caller, PH_ORIGIN_FRAME_POINTER, -8));
    REQUIRE(rule_at(tables, 11).is_indirect && !rule_at(tables, 12).is_indirect);
    REQUIRE(is_at(rule_at(tables, 15).frame_pointer, PH_ORIGIN_UNCHANGED, 0));
    REQUIRE(is_at(rule_at(tables, 16).caller, PH_ORIGIN_UNKNOWN, 0));

    const struct ph_cursor file = {(const uint8_t *)&elf_file, sizeof elf_file, false};
    extern const Elf64_Ehdr __ehdr_start;
    elf_file.header.e_machine = __ehdr_start.e_machine;
    REQUIRE(executable_kind(file) == EXECUTABLE_STATIC);
    REQUIRE(length_of_names(file) == strlen("leaker"));
    REQUIRE(strcmp((const char *)ph_elf_build_id(file).bytes, "identity") == 0);
    return 0;
}

/* In a block of its exact size, so that the sanitizer sees any read beyond it. */
static struct ph_cursor damage(const void *example, size_t size, struct ph_cursor changes) {
    const size_t cut = ph_take_unsigned(&changes, 2);
    size -= cut < size ? cut : 0;
    uint8_t *bytes = malloc(size);
    REQUIRE(bytes);
    memcpy(bytes, example, size);
    while (changes.left >= 3) {
        const size_t offset = ph_take_unsigned(&changes, 2) % size;
        bytes[offset] = (uint8_t)ph_take_unsigned(&changes, 1);
    }
    return (struct ph_cursor){bytes, size, false};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct ph_cursor changes = {data, size, false};
    const struct ph_cursor tables = damage(unwind_tables, sizeof unwind_tables, changes);
    rule_at(tables, 15);
    free((void *)tables.next);

    const struct ph_cursor file = damage(&elf_file, sizeof elf_file, changes);
    length_of_names(file);
    const struct ph_build_id id = ph_elf_build_id(file);
    REQUIRE(id.length <= sizeof id.bytes);
    REQUIRE(executable_kind(file) < EXECUTABLE_KINDS);
    free((void *)file.next);

    const struct ph_cursor script = damage(first_line, sizeof first_line - 1, changes);
    const struct ph_cursor name = script_interpreter(script);
    REQUIRE(name.left == 0 || !memchr(name.next, '\n', name.left));
    free((void *)script.next);
    return 0;
}
