/* The functions of libc's malloc family that make, resize, measure or free a block. */
#pragma once

/* X(constant, name) */
#define PH_FAMILY(X)                   \
    X(MALLOC, malloc)                  \
    X(FREE, free)                      \
    X(CALLOC, calloc)                  \
    X(REALLOC, realloc)                \
    X(USABLE_SIZE, malloc_usable_size) \
    X(MEMALIGN, memalign)              \
    X(ALIGNED_ALLOC, aligned_alloc)    \
    X(POSIX_MEMALIGN, posix_memalign)  \
    X(VALLOC, valloc)                  \
    X(PVALLOC, pvalloc)                \
    X(CFREE, cfree)                    \
    X(FREE_SIZED, free_sized)          \
    X(FREE_ALIGNED_SIZED, free_aligned_sized)

#define PH_FAMILY_CONSTANT(constant, name) PH_##constant,
enum ph_malloc_function { PH_FAMILY(PH_FAMILY_CONSTANT) PH_FAMILY_COUNT };

/* Names are kept in arrays of this width: a table of pointers would need relocating at start-up. */
enum { PH_NAME_WIDTH = 24 };
#define PH_FAMILY_NAME(constant, name) #name,
