#include "shim/common/forward.h"

#include "lib/heap/heap.h"
#include "lib/os/core/output.h"
#include "lib/os/process/dso.h"

#include <errno.h>
#include <limits.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#define UNEXAMINED UINT_MAX

_Atomic unsigned ph_forwarding_functions = UNEXAMINED;

/* The program's definitions, or NULL. Published by the release of ph_forwarding_functions. */
static void *_Atomic program[PH_FAMILY_COUNT];

/* True while this thread is in the program's allocator on our behalf. */
static PH_THREAD_LOCAL bool forwarding;

static PH_COLD unsigned find_functions_left_to_us(void) {
    static const char names[][PH_NAME_WIDTH] = {PH_FAMILY(PH_FAMILY_NAME)};
    unsigned functions = 0;
    for (unsigned function = 0; function < PH_FAMILY_COUNT; function++) {
        program[function] = ph_function_find(PH_EARLIER, names[function]);
        if (!program[function])
            functions |= 1U << function;
    }
    return program[PH_MALLOC] && program[PH_FREE] ? functions : 0;
}

/* Also a constructor, so that the loader's lock is not first needed among threads or after fork. */
__attribute__((constructor)) static void examine_program(void) {
    if (ph_forwarding_functions != UNEXAMINED)
        return;
    bool replaced = ph_function_is_replaced("malloc", (void *)malloc, (void *)ph_own_malloc) &&
                    ph_function_is_replaced("free", (void *)free, (void *)ph_own_free);
    unsigned expected = UNEXAMINED;
    atomic_compare_exchange_strong(&ph_forwarding_functions, &expected,
                                   replaced ? find_functions_left_to_us() : 0);
}

static bool forwards(enum ph_malloc_function function) {
    examine_program();
    return ph_forwarding_functions & 1U << function;
}

static void program_free(void *block) {
    ((void (*)(void *))program[PH_FREE])(block);
}

/* Returns false if the program has no function that gives this alignment. */
static bool program_allocate(size_t size, size_t alignment, void **result) {
    void *(*plain)(size_t) = program[PH_MALLOC];
    void *(*aligned)(size_t, size_t) = program[PH_MEMALIGN];
    int (*posix)(void **, size_t, size_t) = program[PH_POSIX_MEMALIGN];
    void *(*standard)(size_t, size_t) = program[PH_ALIGNED_ALLOC];
    size_t padded;

    *result = NULL;
    if (alignment <= alignof(max_align_t))
        *result = plain(size);
    else if (aligned)
        *result = aligned(alignment, size);
    else if (posix)
        (void)posix(result, alignment, size);
    else if (!standard)
        return false;
    else if (!__builtin_add_overflow(size, alignment - 1, &padded))
        *result = standard(alignment, padded & -alignment); /* C11 asks for a multiple */

    if (!*result)
        errno = ENOMEM;
    return true;
}

bool ph_forward_allocate(enum ph_malloc_function function, size_t size, size_t alignment,
                         void **result) {
    if (!forwards(function))
        return false;
    if (forwarding) {
        /* The program's malloc is built on this very function, so its free takes our blocks. */
        ph_forwarding_functions = 0;
        return false;
    }
    forwarding = true;
    bool served = program_allocate(size, alignment, result);
    forwarding = false;
    if (!served || forwards(function))
        return served;

    /* Our caller may be that malloc, which must not be handed a block of its own making. */
    if (*result)
        program_free(*result);
    return false;
}

bool ph_forward_reallocate(void *block, size_t size, void **result) {
    if (!block)
        return ph_forward_allocate(PH_REALLOC, size, 1, result);
    if (ph_heap_contains(block) || !forwards(PH_REALLOC))
        return false;

    *result = NULL;
    if (size > 0) {
        size_t (*usable_size)(void *) = program[PH_USABLE_SIZE];
        if (!usable_size)
            ph_fatal("realloc(%p): the program defines malloc but not realloc", block);
        size_t old_size = usable_size(block);
        program_allocate(size, 1, result);
        if (!*result)
            return true;
        memcpy(*result, block, old_size < size ? old_size : size);
    }
    program_free(block);
    return true;
}

bool ph_forward_free(enum ph_malloc_function function, void *block) {
    if (!forwards(function))
        return false;
    program_free(block);
    return true;
}
