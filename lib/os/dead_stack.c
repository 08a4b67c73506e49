#include "lib/os/dead_stack.h"

#include "policies/arithmetic.h"

#include <signal.h>
#include <ucontext.h>

enum {
    WORD = sizeof(uintptr_t),
    PIECE_SIZE = 4096,   /* never crosses a page */
    PATTERN_WORDS = 3,   /* the most that are looked at together */
    THREAD_RECORD = 4096 /* glibc's takes less than this, at the top of the thread's stack */
};

/* Beyond this much of live frames, the dead ones hardly matter. */
#define LONGEST_SEARCH PH_MIB
/* The bits above these may sign a return address. */
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

#if defined(__x86_64__)
static uintptr_t return_address(const ucontext_t *context) {
    return *(const uintptr_t *)context->uc_mcontext.gregs[REG_RSP];
}
#else
static uintptr_t return_address(const ucontext_t *context) {
    return context->uc_mcontext.regs[30];
}
#endif

/* Where the first function on a stack from makecontext returns to. */
static PH_NOINLINE uintptr_t find_coroutine_exit(void) {
    uintptr_t stack[64];
    ucontext_t context = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack}};
    makecontext(&context, NULL, 0);
    return return_address(&context) & ADDRESS_MASK;
}

/* Whether `size` bytes at `start` hold both the stack pointer and the address `at`. */
static bool encloses(uintptr_t start, size_t size, uintptr_t top, uintptr_t at) {
    return start <= top && at - start < size;
}

/* The kernel's frame on a signal stack has a stack_t for that stack. */
static bool is_signal_stack(const uintptr_t *words, const struct ph_mapping *mapping, uintptr_t top,
                            uintptr_t at) {
    const unsigned auto_disarm = 1U << 31;
    return words[0] >= mapping->range.from && encloses(words[0], words[2], top, at) &&
           words[2] <= mapping->range.to - words[0] &&
           ((unsigned)words[1] & ~auto_disarm) <= SS_ONSTACK;
}

/* glibc's record of a thread has its stack's start, size and guard size. */
static bool is_thread_record(const uintptr_t *words, const struct ph_mapping *mapping,
                             uintptr_t top, uintptr_t at) {
    return encloses(words[0], words[1], top, at) && words[1] - (at - words[0]) < THREAD_RECORD &&
           words[2] <= top - words[0] && words[0] + words[2] >= mapping->range.from;
}

struct ph_range ph_dead_stack(const struct ph_pages *pages, const struct ph_mapping *mapping,
                              uintptr_t top) {
    static uintptr_t coroutine_exit;
    if (!coroutine_exit)
        coroutine_exit = find_coroutine_exit();
    const struct ph_range none = {top, top};
    const uintptr_t end = ph_min(mapping->range.to, top + LONGEST_SEARCH);

    /* The last words of each piece are looked at with the next. */
    uintptr_t window[PATTERN_WORDS - 1 + PIECE_SIZE / WORD] = {0};
    for (uintptr_t from = ph_round_down(top, WORD); from < end;) {
        const size_t size = PIECE_SIZE - from % PIECE_SIZE;
        if (ph_pages_copy(pages, window + PATTERN_WORDS - 1, from, size) != size)
            return none;
        for (size_t i = 0; i < size / WORD; i++, from += WORD) {
            const uintptr_t *words = window + i;
            if ((words[2] & ADDRESS_MASK) == coroutine_exit ||
                is_signal_stack(words, mapping, top, from))
                return none;
            if (is_thread_record(words, mapping, top, from))
                return (struct ph_range){words[0] + words[2], top};
        }
        window[0] = window[size / WORD];
        window[1] = window[size / WORD + 1];
    }
    if (mapping->kind == PH_MAPPING_FIRST_STACK && end == mapping->range.to)
        return (struct ph_range){mapping->range.from, top};
    return none;
}
