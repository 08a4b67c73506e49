/*
 * Modules: what is remembered of each loaded object whose code has been seen on a stack. A module
 * outlasts its object, so an address still has a name after dlclose.
 *
 * Finding a module never waits for one of libc's locks. The objects that the process starts with
 * are listed at start-up, and later ones are found by _dl_find_object. glibc 2.34 lacks that
 * function, so there later objects are found only until the process starts a thread.
 */
#pragma once

#include "lib/os/core/metadata.h"
#include "lib/os/process/dso.h"
#include "lib/unwind/elf_file.h"

/* A module never changes once it has been found. */
struct ph_module {
    const struct ph_module *next;
    struct ph_dso object; /* if not permanent, only `base` is valid */
    struct ph_build_id build_id;
    struct ph_range code; /* its first executable segment */
    uint64_t code_offset; /* in the file */
    bool is_permanent;
    bool is_loader;
    size_t name_offset; /* where `path` has the loader's name, which may be relative */
    char path[];
};

/* Lists the permanent modules. Call it at start-up, while there is one thread. */
void ph_modules_start(void);

/* Returns the module now at `address`, or NULL, and stores its segments in `object`. */
const struct ph_module *ph_module_find(uintptr_t address, struct ph_dso *object);

/* Returns the executable's module, or NULL if there was no memory for it. */
const struct ph_module *ph_module_of_program(void);

bool ph_is_own_code(uintptr_t address);
