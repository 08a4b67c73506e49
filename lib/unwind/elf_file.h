/* Reads function names and build ids from the bytes of an ELF file, which may be malformed. */
#pragma once

#include "lib/unwind/cursor.h"

/* Linkers write ids of 8, 16 or 20 bytes; longer ones are cut short. The struct has no padding. */
struct ph_build_id {
    uint8_t length; /* 0: there is none */
    uint8_t bytes[31];
};

/* Stores the build id that a segment or section of notes has, if any. */
void ph_elf_read_notes(struct ph_cursor notes, uint64_t alignment, struct ph_build_id *id);

struct ph_build_id ph_elf_build_id(struct ph_cursor file);

/* `name` points into the file, and is not empty. `start` is relative to the load address. */
typedef void ph_function_visitor(void *context, const char *name, uint64_t start, uint64_t size);

/* Visits every function that .symtab or .dynsym defines. */
void ph_elf_visit_functions(struct ph_cursor file, ph_function_visitor *visit, void *context);
