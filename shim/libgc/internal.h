/* What the files of libgc.so.1 share. They reach the collector through phalloc.h and runtime.h. */
#pragma once

#include "lib/api/phalloc.h"
#include "lib/api/runtime.h"
#include "shim/libgc/libgc.h"

static const struct ph_runtime *const ph_runtime = &phalloc_private_runtime;

#define PH_SAME_AS(function) __attribute__((alias(#function)))
#define PH_IGNORED __attribute__((unused))

/* Defines a getter and a setter for a variable. */
#define PH_DEFINE_ACCESSORS(type, name, variable) \
    type GC_get_##name(void) {                    \
        return variable;                          \
    }                                             \
    void GC_set_##name(type value) {              \
        (variable) = value;                       \
    }

/* Also defines the variable. As in bdwgc, programs may assign to it. */
#define PH_DEFINE_SETTING(type, name, initial) \
    type GC_##name = initial;                  \
    PH_DEFINE_ACCESSORS(type, name, GC_##name)

/* The same, for a variable that programs cannot name. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a name */
#define PH_DEFINE_HIDDEN_SETTING(type, name, initial) \
    static _Atomic(type) name = (type)(initial);      \
    PH_DEFINE_ACCESSORS(type, name, name)
/* NOLINTEND(bugprone-macro-parentheses) */

/* collect.c */

/*
 * The library's one lock, and bdwgc's allocation lock. It nests, since programs are told to hold it
 * around setters. It is taken before any of phalloc's, and so not at all within a callback.
 */
void ph_libgc_lock(void);
void ph_libgc_unlock(void);
bool ph_libgc_holds_lock(void);
bool ph_libgc_permits_cycle(bool is_out_of_memory);

/* events.c */

/* Set while this thread is in a call from the collector, which holds its own lock. */
extern PH_THREAD_LOCAL bool ph_libgc_is_in_callback;
extern const struct ph_client ph_libgc_client;
void ph_libgc_announce_heap_size(void);
/* Whether the program hears of the sweep's end, which it must not while it holds the lock. */
bool ph_libgc_has_listener(void);

/* roots.c */
void ph_libgc_push_roots(const struct ph_stack_state *threads, size_t count);
bool ph_libgc_wants_segment(const char *name, void *start, size_t size);
bool ph_libgc_has_root_hook(void);
/* The worker that is running a mark procedure in this thread, or NULL. */
extern PH_THREAD_LOCAL struct ph_worker *ph_libgc_worker;
extern PH_THREAD_LOCAL bool ph_libgc_is_in_root_hook;
/* Marks a block from a mark procedure or the root hook. False if this thread is in neither. */
bool ph_libgc_mark(const void *block);

/* marks.c */

/* Set in the callbacks between the end of a marking and its sweep. */
extern PH_THREAD_LOCAL const struct ph_mark_table *ph_libgc_marks;

/* toggles.c */
void ph_libgc_poll_toggles(void);
void ph_libgc_push_toggles(void);

/* kinds.c */

/* Programs know the first four kinds by their numbers. */
enum {
    PH_ATOMIC,
    PH_NORMAL,
    PH_UNCOLLECTABLE,
    PH_ATOMIC_UNCOLLECTABLE,
    PH_EXPLICITLY_TYPED,
    PH_FIRST_CUSTOM_KIND,
    PH_MAX_KINDS = 64
};

/* Allocates a block of a kind that the program has made, of exactly this size or more. */
void *ph_libgc_allocate_custom(size_t size, int kind);

/* descriptors.c */

/*
 * Returns the type of the blocks of a kind that have a descriptor, repeated unless `period` is 0.
 */
const struct ph_type *ph_libgc_type(int kind, gc_word descriptor, bool adds_size, size_t period);
/* Counts the calls of mark procedures, under the collector's lock. */
extern size_t ph_libgc_procedure_calls;
int ph_libgc_kind_of_type(const struct ph_type *type);
void ph_libgc_set_procedure(unsigned index, gc_mark_procedure *procedure);

/* allocate.c */

/* Adds the byte that lets a pointer lie just past a block's end. */
PH_INLINE size_t ph_libgc_padded(size_t size) {
    size_t padded = size + (GC_all_interior_pointers != 0);
    return PH_LIKELY(padded >= size) ? padded : size;
}

/* disclaim.c */

/* The block whose disclaim procedure this thread is running, or NULL. */
extern PH_THREAD_LOCAL const void *ph_libgc_disclaimed;
/* Set within GC_finalize_all, which must neither disclaim live blocks nor go on for ever. */
extern PH_THREAD_LOCAL bool ph_libgc_is_finalizing_all;
/* Has a new block's disclaim procedure called in due course, if its kind has one. */
void *ph_libgc_watch(void *block, int kind);
/* Exchanges `*finalizer` with the one that the program has set. False if memory has run out. */
bool ph_libgc_swap_finalizer(void *block, int kind, struct ph_finalizer *finalizer);

/* finalize.c */

/* Runs the finalizers that are due or announces them, unless this thread holds the lock. */
void ph_libgc_attend_to_finalizers(void);

/* settings.c */

/* Passes on to phalloc what the program has asked for, by call or by assignment. */
void ph_libgc_tune(void);
/* The size that the heap may reach without a cycle because the program asked for it, or 0. */
size_t ph_libgc_promised_bytes(void);

/* Whether the user has asked for phalloc's whole search, and for malloc's garbage. Constant. */
extern bool ph_libgc_searches_everywhere, ph_libgc_traces_malloc;

/* statistics.c */
void ph_libgc_count_event(enum ph_event event);

extern _Atomic size_t ph_libgc_freed_bytes;

/* A race loses a little of the count, and an atomic addition would slow every GC_free. */
PH_INLINE void ph_libgc_count_freed(size_t size) {
    atomic_store_explicit(&ph_libgc_freed_bytes, ph_load(&ph_libgc_freed_bytes) + size,
                          memory_order_relaxed);
}

/* threads.c */

/* A registered thread. Its record is freed by itself, or by whoever joins or detaches it. */
struct ph_libgc_thread {
    struct ph_libgc_thread *_Atomic next;
    pthread_t id;
    char **cold_end; /* of its stack: `own_cold_end`, or GC_stackbottom */
    char *own_cold_end;
    char *_Atomic blocked_at; /* the lowest frame that counts, within GC_do_blocking */
    atomic_uint suspensions;  /* odd while it is suspended; written under the lock */
    bool is_stopped_with_world, is_joinable, has_finished;
    void *result;
};

extern PH_THREAD_LOCAL struct ph_libgc_thread *ph_libgc_self;

void ph_libgc_register_first_thread(void);
void ph_libgc_forget_other_threads(void);
/* These two need the lock, or a pause. */
struct ph_libgc_thread *ph_libgc_find_thread(pthread_t id);
void ph_libgc_visit_threads(void (*visit)(struct ph_libgc_thread *thread));
void ph_libgc_push_stacks(const struct ph_stack_state *threads, size_t count);

/* suspend.c */

/* Waits for as long as this thread is suspended. */
void ph_libgc_await_resumption(void);

/* errors.c */
void *ph_libgc_out_of_memory(size_t size);
/* The format is printf's, with at most one conversion, for the argument. */
#define PH_LIBGC_WARN(format, argument) \
    GC_get_warn_proc()("GC Warning: " format "\n", (gc_word)(argument))
_Noreturn void ph_libgc_abort(const char *message);
