#include "lib/os/vm/mangling.h"

#include "lib/os/process/stack.h"

#include <setjmp.h>
#include <stdatomic.h>

/* Where a jmp_buf has the stack pointer and the return address. */
#if defined(__x86_64__)
enum { STACK_POINTER_INDEX = 6, PC_INDEX = 7 };
#else
enum { STACK_POINTER_INDEX = 13, PC_INDEX = 11 };
#endif

/* An upper bound on the size of `probe`'s code. */
#define PROBE_SIZE ((uintptr_t)4096)

/*
 * Tries each rotation, deriving the guard from the saved stack pointer. Only the true pair also
 * demangles the return address into this function, as the two addresses differ in many bits.
 */
static PH_NOINLINE struct ph_mangling probe(void) {
    jmp_buf buffer = {0};
    (void)_setjmp(buffer);
    const struct ph_frame frame = ph_frame_here();
    const uintptr_t *words = (const uintptr_t *)buffer->__jmpbuf;
    for (unsigned rotation = 0; rotation < 64; rotation++) {
        const struct ph_mangling mangling = {ph_rotate_left(words[STACK_POINTER_INDEX], -rotation) ^
                                                 frame.stack_pointer,
                                             rotation, true};
        if (ph_demangle(mangling, words[PC_INDEX]) - (frame.pc - PROBE_SIZE) < 2 * PROBE_SIZE)
            return mangling;
    }
    return (struct ph_mangling){0};
}

struct ph_mangling ph_mangling(void) {
    /* Threads that race here all store the same values, and `is_probed` last. */
    static _Atomic uintptr_t guard;
    static atomic_uint rotation;
    static atomic_bool is_known, is_probed;
    if (!is_probed) {
        const struct ph_mangling found = probe();
        guard = found.guard;
        rotation = found.rotation;
        is_known = found.is_known;
        is_probed = true;
    }
    return (struct ph_mangling){guard, rotation, is_known};
}
