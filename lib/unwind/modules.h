/*
 * Images: what is remembered of each object whose code has been seen on a stack. An image outlasts
 * its object, so an address still has a name after dlclose.
 *
 * Finding one never waits for a lock of libc's. The objects that the process starts with are listed
 * then, and later ones are found by _dl_find_object. glibc 2.34 lacks that, so there they are found
 * only until the process starts a thread.
 */
#pragma once

#include "lib/os/core/metadata.h"
#include "lib/os/process/dso.h"
#include "lib/unwind/elf_file.h"

/* Constant once found. */
struct ph_module {
    const struct ph_module *next;
    struct ph_dso object; /* if not permanent, only `base` is valid */
    struct ph_build_id build_id;
    struct ph_range code; /* its first executable segment */
    uint64_t code_offset; /* in the file */
    bool is_permanent;
    bool is_loader;
    size_t name_offset; /* in `path`, of the loader's name for it, which may be relative */
    char path[];
};

/* At start-up, while there is one thread. */
void ph_modules_start(void);

/*
 * The image of the object that holds `address` now, or NULL, with its segments in `object`. The
 * caller holds ph_stacks_lock.
 */
const struct ph_module *ph_module_find(uintptr_t address, struct ph_dso *object);

/* The executable's image, or NULL if there was no memory for it. */
const struct ph_module *ph_module_of_program(void);

/* Whether the address is in phalloc's own code. */
bool ph_is_own_code(uintptr_t address);
