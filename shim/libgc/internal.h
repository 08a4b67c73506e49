/* What the files of libgc.so.1 share. They reach the collector only through phalloc.h. */
#pragma once

#include "lib/api/phalloc.h"
#include "lib/os/core/compiler.h"
#include "shim/libgc/libgc.h"

#include <stdbool.h>

#define PH_SAME_AS(function) __attribute__((alias(#function)))
#define PH_IGNORED __attribute__((unused))

/* Defines a variable with its getter and setter. As in bdwgc, programs may also assign to it. */
#define PH_DEFINE_SETTING(type, name, initial) \
    type GC_##name = initial;                  \
    type GC_get_##name(void) {                 \
        return GC_##name;                      \
    }                                          \
    void GC_set_##name(type value) {           \
        GC_##name = value;                     \
    }

/*
 * The library's one lock, and bdwgc's allocation lock. It nests, since programs are told to hold it
 * around setters. It is taken before any of phalloc's.
 */
void ph_libgc_lock(void);
void ph_libgc_unlock(void);

/* Passes on to phalloc what the program has asked for, by call or by assignment. */
void ph_libgc_tune(void);
/* The size that the heap may reach without a cycle because the program asked for it, or 0. */
size_t ph_libgc_promised_bytes(void);
/* Tells the collector that memory below a thread's stack pointer may be live from now on. */
void ph_libgc_distrust_stacks(void);
void ph_libgc_note_registered(void);

/* Runs the finalizers that are due or announces them, unless this thread holds the lock. */
void ph_libgc_attend_to_finalizers(void);
bool ph_libgc_holds_lock(void);

void *ph_libgc_out_of_memory(size_t size);
/* The format is printf's, with at most one conversion, for the argument. */
#define PH_LIBGC_WARN(format, argument) \
    GC_get_warn_proc()("GC Warning: " format "\n", (gc_word)(argument))
_Noreturn void ph_libgc_abort(const char *message);
