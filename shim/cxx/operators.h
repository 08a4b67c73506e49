/* What it takes to define C++ operators in C. */
#pragma once

#include "lib/os/core/compiler.h"
#include "lib/os/process/dso.h"

#include <stddef.h>

/* Parameters as the Itanium C++ ABI mangles them. */
#define SIZE "m"
#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"
_Static_assert(_Generic((size_t)0, unsigned long : 1, default : 0), "size_t is mangled as m");

/* Weak, so that a program linked with the static library can still define its own. */
#define PH_OPERATOR(mangled) __asm__(mangled) PH_EXPORT __attribute__((weak))

/* Names our definition of an operator, whichever one the program ends up with. */
#define PH_OWN_OPERATOR(name, mangled) \
    static __typeof__(name) own_##name __attribute__((alias(mangled)))

#define PH_IS_REPLACED(name, mangled) \
    ph_function_is_replaced(mangled, (void *)(name), (void *)own_##name)
