/*
 * Finds out whether the program's allocation functions are bound to this heap. They are not after
 * dlopen of the library, behind another allocator or a sanitizer, or where the program has its own.
 *
 * Symbols cannot tell: a program's malloc may only wrap ours, and Valgrind takes over ours without
 * changing a symbol. So each function is asked for one small block, once in the process's life.
 * Call these with none of the heap's locks held. They keep errno.
 */
#pragma once

#include <stdbool.h>

/* Returns false only if the program's malloc is known to be another allocator's. */
bool ph_serves_malloc(void);

/* Returns the name of an allocation function or operator that another allocator serves, or NULL. */
const char *ph_foreign_allocation_function(void);

#define PH_MALLOC_IS_FOREIGN "this process's malloc is not phalloc's"
