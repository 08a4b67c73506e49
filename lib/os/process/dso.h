/*
 * Looks up dynamic symbols in the loaded ELF objects (DSOs), reading their tables in place.
 *
 * dlsym will not do. It allocates and overwrites dlerror's message, it cannot see into a plug-in
 * that was opened RTLD_LOCAL, and it takes an executable's PLT entry for a definition. Nothing here
 * allocates or makes a system call, so all of it works when memory has run out.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* Where an object stands relative to phalloc in load order, which is the order of binding. */
enum ph_load_order { PH_EARLIER = 1, PH_SELF = 2, PH_LATER = 4, PH_ANYWHERE = 7 };

typedef ElfW(Phdr) ph_segment;
typedef ElfW(Sym) ph_symbol;

/* Valid for as long as the object stays loaded. */
struct ph_dso {
    const char *name; /* of its file, as the loader has it; empty for the executable */
    uintptr_t base;
    const ph_segment *segments;
    size_t segment_count;
    const ElfW(Dyn) * dynamic; /* NULL, like all that follows, in a static executable */
    ph_symbol *symbols;
    const char *strings;
};

typedef bool ph_dso_test(const struct ph_dso *dso, const void *argument);

/* Finds the first DSO in the set `orders` that passes `test`. `found` may be NULL. */
bool ph_dso_find(unsigned orders, ph_dso_test *test, const void *argument, struct ph_dso *found);

/* Tests for ph_dso_find. */
bool ph_dso_contains(const struct ph_dso *dso, const void *address);
bool ph_dso_defines(const struct ph_dso *dso, const void *name);
bool ph_dso_is_glibc(const struct ph_dso *dso, const void *unused);

/* Whether `library` is a direct dependency of `dso`. */
bool ph_dso_needs(const struct ph_dso *dso, const struct ph_dso *library);

/* Returns the value of the dynamic section's entry with this tag, or 0 if there is none. */
uintptr_t ph_dso_value(const struct ph_dso *dso, int tag);

/* These lookups return NULL if nothing matches. Symbol versions are ignored. */
void *ph_dso_table(const struct ph_dso *dso, int tag); /* that a dynamic entry points to */
void *ph_dso_segment_start(const struct ph_dso *dso, unsigned type);
const ph_segment *ph_dso_segment(const struct ph_dso *dso, const void *address);
ph_symbol *ph_dso_symbol(const struct ph_dso *dso, const char *name);
void *ph_dso_function(const struct ph_dso *dso, const char *name);
void *ph_function_find(unsigned orders, const char *name);
void *ph_vdso_function(const char *name); /* takes no lock of the loader's */

/*
 * Whether the program's calls to `name` go to a definition other than ours, which is at `own`.
 * `bound` is the function's address as the linker resolved it.
 */
bool ph_function_is_replaced(const char *name, const void *bound, const void *own);
