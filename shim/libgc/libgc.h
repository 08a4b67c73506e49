/*
 * All that libgc.so.1 exports: bdwgc 8.2's binary interface. Programs are compiled against bdwgc's
 * own headers; docs/libgc.md lists the differences.
 *
 * A program may hold its own copy of a variable, by a copy relocation: so the library is never
 * linked with -Bsymbolic, and reads a variable when it needs the value.
 */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stddef.h>

typedef unsigned long gc_word;
typedef void *gc_action(void *data);
typedef void *gc_oom_handler(size_t size);
typedef void gc_warning_handler(char *format, gc_word argument);
typedef void gc_abort_handler(const char *message);
typedef void gc_notifier(void);
typedef void gc_finalizer(void *block, void *data);

enum gc_result { GC_SUCCESS, GC_DUPLICATE, GC_NO_MEMORY, GC_UNIMPLEMENTED, GC_NOT_FOUND };

enum gc_event {
    GC_EVENT_START,
    GC_EVENT_MARK_START,
    GC_EVENT_MARK_END,
    GC_EVENT_RECLAIM_START,
    GC_EVENT_RECLAIM_END,
    GC_EVENT_END,
    GC_EVENT_PRE_STOP_WORLD,
    GC_EVENT_POST_STOP_WORLD,
    GC_EVENT_PRE_START_WORLD,
    GC_EVENT_POST_START_WORLD,
    GC_EVENT_THREAD_SUSPENDED,
    GC_EVENT_THREAD_UNSUSPENDED,
};

struct gc_mark_entry {
    void *unused;
};

typedef void gc_listener(enum gc_event event);
typedef void gc_thread_listener(enum gc_event event, void *thread);
typedef void gc_size_listener(gc_word size);
typedef void gc_block_listener(void *block);
typedef void gc_block_visitor(void *block, size_t size, void *data);
typedef int gc_stop_test(void);
typedef int gc_disclaimer(void *block);
typedef int gc_toggle_callback(void *block);
typedef int gc_segment_filter(const char *name, void *start, size_t size);
typedef struct gc_mark_entry *gc_mark_procedure(gc_word *block, struct gc_mark_entry *top,
                                                struct gc_mark_entry *limit, gc_word environment);

struct gc_closure {
    gc_finalizer *run;
    void *data;
};

struct gc_time {
    unsigned long milliseconds, nanoseconds;
};

struct gc_stack_base {
    void *cold_end;
};

/* Settings that cannot matter to a correct program: X(type, name, default). They only read back. */
#define GC_HINTS(X)                    \
    X(int, dont_expand, 0)             \
    X(int, dont_precollect, 0)         \
    X(int, force_unmap_on_gcollect, 0) \
    X(int, full_freq, 19)              \
    X(int, java_finalization, 1)       \
    X(gc_word, max_retries, 0)         \
    X(gc_word, time_limit, 999999)

#define GC_DECLARE_ACCESSORS(type, name) \
    type GC_get_##name(void);            \
    void GC_set_##name(type value); /* NOLINT(bugprone-macro-parentheses): a type */

#define GC_DECLARE_SETTING(type, name, ...) \
    extern type GC_##name;                  \
    GC_DECLARE_ACCESSORS(type, name)

#pragma GCC visibility push(default)

/* allocate.c */
void *GC_malloc(size_t size);
void *GC_malloc_atomic(size_t size);
void *GC_malloc_uncollectable(size_t size);
void *GC_malloc_atomic_uncollectable(size_t size);
void *GC_malloc_ignore_off_page(size_t size);
void *GC_malloc_atomic_ignore_off_page(size_t size);
void *GC_malloc_stubborn(size_t size);
void *GC_malloc_kind(size_t size, int kind);
void *GC_generic_malloc(size_t size, int kind);
void *GC_malloc_many(size_t size);
void *GC_memalign(size_t alignment, size_t size);
int GC_posix_memalign(void **result, size_t alignment, size_t size);
char *GC_strdup(const char *text);
char *GC_strndup(const char *text, size_t limit);
void *GC_realloc(void *block, size_t size);
void GC_free(void *block);
void *GC_base(void *address);
size_t GC_size(const void *block);
int GC_is_heap_ptr(const void *address);
void *GC_malloc_kind_global(size_t size, int kind);
void *GC_generic_malloc_ignore_off_page(size_t size, int kind);
void *GC_generic_malloc_uncollectable(size_t size, int kind);
void *GC_generic_or_special_malloc(size_t size, int kind);
void GC_generic_malloc_many(size_t size, int kind, void **list);
int GC_get_kind_and_size(const void *block, size_t *size);
size_t GC_get_size_map_at(int size);
GC_DECLARE_SETTING(int, all_interior_pointers)
GC_DECLARE_SETTING(gc_word, non_gc_bytes)

/* checks.c */
void *GC_same_obj(void *address, void *other);
void *GC_pre_incr(void **pointer, ptrdiff_t distance);
void *GC_post_incr(void **pointer, ptrdiff_t distance);
void GC_register_displacement(size_t offset);
void GC_debug_register_displacement(size_t offset);
void *GC_is_valid_displacement(void *address);
void *GC_is_visible(void *address);
extern void (*GC_same_obj_print_proc)(void *address, void *other);
extern void (*GC_is_valid_displacement_print_proc)(void *address);
extern void (*GC_is_visible_print_proc)(void *address);

/* collect.c */
void GC_gcollect(void);
void GC_gcollect_and_unmap(void);
int GC_collect_a_little(void);
void GC_disable(void);
void GC_enable(void);
int GC_is_disabled(void);
void GC_alloc_lock(void);
void GC_alloc_unlock(void);
void *GC_call_with_alloc_lock(gc_action *action, void *data);
int GC_try_to_collect(gc_stop_test *should_stop);
extern int GC_dont_gc;
GC_DECLARE_ACCESSORS(gc_stop_test *, stop_func)
GC_DECLARE_ACCESSORS(size_t, min_bytes_allocd)

/* debug.c */
void *GC_debug_malloc(size_t size, const char *file, int line);
void *GC_debug_malloc_atomic(size_t size, const char *file, int line);
void *GC_debug_malloc_uncollectable(size_t size, const char *file, int line);
void *GC_debug_malloc_atomic_uncollectable(size_t size, const char *file, int line);
void *GC_debug_malloc_ignore_off_page(size_t size, const char *file, int line);
void *GC_debug_malloc_atomic_ignore_off_page(size_t size, const char *file, int line);
void *GC_debug_malloc_replacement(size_t size);
char *GC_debug_strdup(const char *text, const char *file, int line);
char *GC_debug_strndup(const char *text, size_t limit, const char *file, int line);
void *GC_debug_realloc(void *block, size_t size, const char *file, int line);
void *GC_debug_realloc_replacement(void *block, size_t size);
void GC_debug_free(void *block);
void *GC_debug_malloc_stubborn(size_t size, const char *file, int line);
void *GC_debug_generic_or_special_malloc(size_t size, int kind, const char *file, int line);
extern const size_t GC_debug_header_size;
size_t GC_get_debug_header_size(void);

/* descriptors.c */
gc_word GC_make_descriptor(const gc_word *bitmap, size_t length);
void *GC_malloc_explicitly_typed(size_t size, gc_word descriptor);
void *GC_malloc_explicitly_typed_ignore_off_page(size_t size, gc_word descriptor);
void *GC_calloc_explicitly_typed(size_t count, size_t size, gc_word descriptor);
unsigned GC_new_proc(gc_mark_procedure *procedure);
unsigned GC_new_proc_inner(gc_mark_procedure *procedure);
struct gc_mark_entry *GC_mark_and_push(void *block, struct gc_mark_entry *top,
                                       struct gc_mark_entry *limit, void **source);
extern void *GC_least_plausible_heap_addr, *GC_greatest_plausible_heap_addr;

/* disclaim.c */
void GC_register_disclaim_proc(int kind, gc_disclaimer *procedure, int keeps_referents);
void GC_init_finalized_malloc(void);
void *GC_finalized_malloc(size_t size, const struct gc_closure *closure);

/* events.c */
GC_DECLARE_ACCESSORS(gc_notifier *, start_callback)
GC_DECLARE_ACCESSORS(gc_listener *, on_collection_event)
GC_DECLARE_ACCESSORS(gc_thread_listener *, on_thread_event)
GC_DECLARE_SETTING(gc_size_listener *, on_heap_resize)

/* finalize.c */
typedef void gc_registrar(void *block, gc_finalizer *run, void *data, gc_finalizer **old_run,
                          void **old_data);
gc_registrar GC_register_finalizer, GC_debug_register_finalizer;
gc_registrar GC_register_finalizer_ignore_self, GC_debug_register_finalizer_ignore_self;
gc_registrar GC_register_finalizer_no_order, GC_debug_register_finalizer_no_order;
gc_registrar GC_register_finalizer_unreachable, GC_debug_register_finalizer_unreachable;
GC_DECLARE_ACCESSORS(gc_block_listener *, await_finalize_proc)
void GC_finalize_all(void);
int GC_should_invoke_finalizers(void);
int GC_invoke_finalizers(void);
GC_DECLARE_SETTING(int, finalize_on_demand)
GC_DECLARE_SETTING(gc_notifier *, finalizer_notifier)

/* hints.c */
GC_HINTS(GC_DECLARE_SETTING)
extern int GC_parallel;
extern int GC_use_entire_heap;
int GC_get_parallel(void);
void GC_set_markers_count(unsigned count);
void GC_start_mark_threads(void);
void GC_enable_incremental(void);
int GC_is_incremental_mode(void);
int GC_incremental_protection_needs(void);
void GC_start_incremental_collection(void);
void GC_end_stubborn_change(const void *block);
void GC_debug_end_stubborn_change(const void *block);
void GC_ptr_store_and_dirty(void *place, const void *value);
void GC_debug_ptr_store_and_dirty(void *place, const void *value);
void GC_set_handle_fork(int mode);
void GC_atfork_prepare(void);
void GC_atfork_parent(void);
void GC_atfork_child(void);
void GC_start_performance_measurement(void);
void GC_noop1(gc_word value);
void GC_change_stubborn(const void *block);
void GC_debug_change_stubborn(const void *block);
GC_DECLARE_ACCESSORS(gc_word, allocd_bytes_per_finalizer)
GC_DECLARE_ACCESSORS(int, manual_vdb_allowed)
GC_DECLARE_ACCESSORS(int, max_prior_attempts)
GC_DECLARE_ACCESSORS(int, rate)
GC_DECLARE_ACCESSORS(struct gc_time, time_limit_tv)

/* kinds.c */
void **GC_new_free_list(void);
void **GC_new_free_list_inner(void);
unsigned GC_new_kind(void **free_list, gc_word descriptor, int adds_size, int clears);
unsigned GC_new_kind_inner(void **free_list, gc_word descriptor, int adds_size, int clears);
void GC_register_describe_type_fn(int kind, void (*describe)(void *block, char *text));
extern int GC_gcj_kind, GC_gcj_debug_kind;
void GC_init_gcj_malloc(int index, void *procedure);
void *GC_gcj_malloc(size_t size, void *table);
void *GC_gcj_malloc_ignore_off_page(size_t size, void *table);
void *GC_debug_gcj_malloc(size_t size, void *table, const char *file, int line);

/* links.c */
int GC_register_disappearing_link(void **link);
int GC_general_register_disappearing_link(void **link, const void *target);
int GC_register_long_link(void **link, const void *target);
int GC_move_disappearing_link(void **link, void **new_link);
int GC_move_long_link(void **link, void **new_link);
int GC_unregister_disappearing_link(void **link);
int GC_unregister_long_link(void **link);

/* marks.c */
int GC_is_marked(const void *block);
void GC_set_mark_bit(const void *block);
void GC_clear_mark_bit(const void *block);
void GC_enumerate_reachable_objects_inner(gc_block_visitor *visit, void *data);

/* roots.c */
void GC_add_roots(void *start, void *end);
void GC_remove_roots(void *start, void *end);
void GC_clear_roots(void);
void GC_exclude_static_roots(void *start, void *end);
void GC_clear_exclusion_table(void);
GC_DECLARE_SETTING(int, no_dls)
void GC_register_has_static_roots_callback(gc_segment_filter *filter);
int GC_is_tmp_root(void *address);
GC_DECLARE_SETTING(gc_notifier *, push_other_roots)
void GC_push_all(void *start, void *end);
void GC_push_conditional(void *start, void *end, int even_if_clean);
void GC_push_all_eager(void *start, void *end);
void GC_push_finalizer_structures(void);
void *GC_clear_stack(void *result);

/* settings.c */
void GC_init(void);
int GC_is_init_called(void);
void GC_deinit(void);
unsigned GC_get_version(void);
int GC_expand_hp(size_t size);
void GC_set_max_heap_size(gc_word size);
GC_DECLARE_SETTING(gc_word, free_space_divisor)
GC_DECLARE_SETTING(int, find_leak)
void GC_set_disable_automatic_collection(int value);
int GC_get_disable_automatic_collection(void);
void GC_set_pages_executable(int value);
int GC_get_pages_executable(void);

/* stacks.c */
void *GC_do_blocking(gc_action *action, void *data);
void *GC_call_with_gc_active(gc_action *action, void *data);
void *GC_call_with_stack_base(void *(*action)(struct gc_stack_base *, void *), void *data);
int GC_get_stack_base(struct gc_stack_base *base);
void *GC_get_my_stackbottom(struct gc_stack_base *base);
void GC_set_stackbottom(void *thread, const struct gc_stack_base *base);
void GC_register_altstack(void *stack, gc_word size, void *signal_stack, gc_word signal_size);

/* statistics.c */
gc_word GC_get_gc_no(void);
size_t GC_get_heap_size(void);
size_t GC_get_free_bytes(void);
size_t GC_get_unmapped_bytes(void);
size_t GC_get_bytes_since_gc(void);
size_t GC_get_total_bytes(void);
size_t GC_get_memory_use(void);
unsigned long GC_get_full_gc_total_time(void);
void GC_get_heap_usage_safe(gc_word *heap, gc_word *unused, gc_word *unmapped, gc_word *recent,
                            gc_word *total);
size_t GC_get_prof_stats(void *buffer, size_t size);
size_t GC_get_prof_stats_unsafe(void *buffer, size_t size);
void GC_dump(void);
void GC_dump_named(const char *name);
void GC_dump_regions(void);
void GC_dump_finalization(void);
void GC_print_free_list(int kind, size_t granules);
size_t GC_get_expl_freed_bytes_since_gc(void);
size_t GC_get_obtained_from_os_bytes(void);
extern gc_word GC_gc_no;

/* suspend.c */
GC_DECLARE_ACCESSORS(int, suspend_signal)
GC_DECLARE_ACCESSORS(int, thr_restart_signal)
int GC_pthread_sigmask(int how, const sigset_t *signals, sigset_t *previous);
void GC_suspend_thread(pthread_t id);
void GC_resume_thread(pthread_t id);
int GC_is_thread_suspended(pthread_t id);
void GC_stop_world_external(void);
void GC_start_world_external(void);

/* threads.c */
int GC_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, gc_action *start,
                      void *data);
int GC_pthread_join(pthread_t id, void **result);
int GC_pthread_detach(pthread_t id);
int GC_pthread_cancel(pthread_t thread);
_Noreturn void GC_pthread_exit(void *result);
void *GC_dlopen(const char *path, int mode);
void GC_allow_register_threads(void);
int GC_register_my_thread(const struct gc_stack_base *base);
int GC_unregister_my_thread(void);
int GC_thread_is_registered(void);
extern char *GC_stackbottom;

/* toggles.c */
GC_DECLARE_ACCESSORS(gc_toggle_callback *, toggleref_func)
int GC_toggleref_add(void *block, int is_strong);

/* errors.c */
GC_DECLARE_SETTING(gc_oom_handler *, oom_fn)
void GC_set_warn_proc(gc_warning_handler *handler);
gc_warning_handler *GC_get_warn_proc(void);
void GC_ignore_warn_proc(char *format, gc_word argument);
_Noreturn void GC_abort_on_oom(void);
extern gc_abort_handler *GC_on_abort;
GC_DECLARE_ACCESSORS(gc_abort_handler *, abort_func)
void GC_set_log_fd(int descriptor);
__attribute__((format(printf, 1, 2))) void GC_printf(const char *format, ...);
__attribute__((format(printf, 1, 2))) void GC_err_printf(const char *format, ...);
__attribute__((format(printf, 1, 2))) void GC_log_printf(const char *format, ...);

#pragma GCC visibility pop
