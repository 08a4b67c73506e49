/* The roots: data segments, added and excluded ranges, and what a pause pushes. */
#include "shim/libgc/internal.h"

#include <link.h>

PH_THREAD_LOCAL struct ph_worker *ph_libgc_worker;
PH_THREAD_LOCAL bool ph_libgc_is_in_root_hook;

static bool has_stopped_world; /* under the collector's lock */

static size_t distance(const void *start, const void *end) {
    return ph_excess((uintptr_t)end, (uintptr_t)start);
}

/* Ranges. */

void GC_add_roots(void *start, void *end) {
    if (phalloc_gc_add_roots(start, distance(start, end)) != 0)
        ph_libgc_abort("No memory for a root set");
}

void GC_remove_roots(void *start, void *end) {
    phalloc_gc_remove_roots(start, distance(start, end));
}

void GC_clear_roots(void) {
    phalloc_gc_remove_roots(NULL, SIZE_MAX);
}

/* The program speaks only of pointers to its own blocks, and PHALLOC_GC looks for malloc's too. */
void GC_exclude_static_roots(void *start, void *end) {
    if (!ph_libgc_searches_everywhere && phalloc_gc_exclude_roots(start, distance(start, end)))
        ph_libgc_abort("No memory for an exclusion");
}

void GC_clear_exclusion_table(void) {
    phalloc_gc_remove_exclusions(NULL, SIZE_MAX);
}

/* Data segments. As in bdwgc on Linux, the executable's counts as a library's. */

PH_DEFINE_SETTING(int, no_dls, 0)

static _Atomic(gc_segment_filter *) segment_filter;

void GC_register_has_static_roots_callback(gc_segment_filter *filter) {
    segment_filter = filter;
}

bool ph_libgc_wants_segment(const char *name, void *start, size_t size) {
    gc_segment_filter *filter = segment_filter;
    return !GC_no_dls && (filter == NULL || filter(name, start, size));
}

static int has_in_data(struct dl_phdr_info *object, PH_IGNORED size_t size, void *address) {
    for (size_t index = 0; index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        char *start = (char *)(object->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W &&
            (uintptr_t)address - (uintptr_t)start < segment->p_memsz)
            return ph_libgc_wants_segment(object->dlpi_name, start, segment->p_memsz);
    }
    return 0;
}

int GC_is_tmp_root(void *address) {
    return dl_iterate_phdr(has_in_data, address);
}

/* The root hook. */

/* The threads' stacks are pushed after any hook, which may have said where they end. */
static void push_nothing(void) {}

PH_DEFINE_SETTING(gc_notifier *, push_other_roots, push_nothing)

bool ph_libgc_has_root_hook(void) {
    return GC_push_other_roots != push_nothing && GC_push_other_roots != NULL;
}

void ph_libgc_push_roots(const struct ph_stack_state *threads, size_t count) {
    has_stopped_world = count > 0;
    ph_libgc_is_in_root_hook = true;
    if (ph_libgc_has_root_hook())
        GC_push_other_roots();
    if (has_stopped_world) {
        ph_libgc_push_stacks(threads, count);
        ph_libgc_push_toggles();
    }
    ph_libgc_is_in_root_hook = false;
}

bool ph_libgc_mark(const void *block) {
    if (ph_libgc_worker != NULL)
        ph_runtime->trace_pointer(ph_libgc_worker, block);
    else if (ph_libgc_is_in_root_hook)
        ph_runtime->push_bytes((const void *)&block, sizeof block);
    return ph_libgc_worker != NULL || ph_libgc_is_in_root_hook;
}

static void push(void *start, void *end, bool is_eager) {
    struct ph_range words = {ph_round_up((uintptr_t)start, sizeof start),
                             ph_round_down((uintptr_t)end, sizeof end)};
    if (ph_libgc_worker == NULL && !ph_libgc_is_in_root_hook)
        ph_libgc_abort("Roots were pushed outside a root hook or a mark procedure");
    if (start == NULL || words.from >= words.to)
        return;
    if (ph_libgc_worker != NULL)
        ph_runtime->trace_bytes(ph_libgc_worker, (void *)words.from, words.to - words.from);
    else if (!is_eager)
        ph_runtime->push_range(words);
    else if (has_stopped_world)
        ph_runtime->push_bytes((void *)words.from, words.to - words.from);
}

void GC_push_all(void *start, void *end) {
    push(start, end, false);
}

void GC_push_conditional(void *start, void *end, PH_IGNORED int even_if_clean) {
    push(start, end, false);
}

void GC_push_all_eager(void *start, void *end) {
    push(start, end, true);
}

/* phalloc's finalizers are roots in any case. */
void GC_push_finalizer_structures(void) {}

void *GC_clear_stack(void *result) {
    char frames[16 * PH_KIB];
    explicit_bzero(frames, sizeof frames);
    return result;
}
