/*
 * Pointer mangling: how libc disguises the registers that it saves in a jmp_buf, and the function
 * pointers in its lists of exit handlers.
 *
 * Where the guard is kept, and whether there is a rotation, differ between versions and processors.
 * Both are therefore learnt from a jmp_buf, once for the whole process.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A mangled word is (value ^ guard), rotated left. Both are 0 if they are not known. */
struct ph_mangling {
    uintptr_t guard;
    unsigned rotation;
    bool is_known;
};

/*
 * Returns libc's mangling. The first call runs setjmp, so a thread of the program must make it: the
 * marker process has blank thread-local storage, where some versions of libc keep the guard.
 */
struct ph_mangling ph_mangling(void);

static inline uintptr_t ph_rotate_left(uintptr_t value, unsigned bits) {
    return value << bits % 64 | value >> -bits % 64;
}

static inline uintptr_t ph_mangle(struct ph_mangling mangling, uintptr_t value) {
    return ph_rotate_left(value ^ mangling.guard, mangling.rotation);
}

static inline uintptr_t ph_demangle(struct ph_mangling mangling, uintptr_t word) {
    return ph_rotate_left(word, -mangling.rotation) ^ mangling.guard;
}
