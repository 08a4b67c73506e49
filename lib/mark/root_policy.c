#include "lib/mark/root_policy.h"

#include "lib/base/options.h"
#include "lib/heap/heap.h"
#include "lib/mark/client.h"
#include "lib/mark/mark_table.h"
#include "lib/mark/segments.h"

/* A thread's `top` is below its stack pointer by up to this much, and so may lie in a guard. */
enum { MAX_RED_ZONE = 128 };

struct ph_root_policy ph_root_policy;
const struct ph_client *ph_client;

static const struct ph_range everything = {0, UINTPTR_MAX};

/* Code that only calls malloc has made no promise about where its pointers are. */
bool ph_root_policy_is_narrow(unsigned traced_kinds) {
    return ph_root_policy.scope != PH_ROOTS_ALL && ph_options.gc_roots != PH_GC_ROOTS_ALL &&
           !(traced_kinds >> PH_KIND_MANAGED_MALLOC & 1);
}

unsigned ph_root_policy_tracing(unsigned traced_kinds) {
    return ph_root_policy_is_narrow(traced_kinds) ? PH_TRACE_WITHOUT_MALLOC : 0;
}

void ph_root_policy_gather(unsigned traced_kinds, const struct ph_stack_state *threads,
                           size_t count) {
    struct ph_root_policy *policy = &ph_root_policy;
    policy->is_narrow = ph_root_policy_is_narrow(traced_kinds);
    policy->is_incomplete = false;
    policy->stacks_are_pushed = ph_client;
    policy->values.length = 0;
    ph_vector_clear(&policy->pushed);
    ph_vector_clear(&policy->stacks);
    if (ph_client) {
        ph_client->name_roots(threads, count);
        return;
    }
    /* Every thread but the main one has its descriptor at the upper end of its stack. */
    for (size_t index = 0; policy->is_narrow && index < count; index++)
        policy->is_incomplete |=
            !ph_vector_push(&policy->stacks, {threads[index].top, threads[index].thread_pointer});
}

static bool may_hold_frames(const struct ph_mapping *mapping) {
    return mapping->readable && mapping->writable && !mapping->shared &&
           mapping->kind <= PH_MAPPING_REGULAR_FILE;
}

/* Joins a mapping with its neighbours, since mlock or madvise on a part of a stack splits it. */
static struct ph_range join_neighbours(const ph_mapping_vector *mappings,
                                       const struct ph_mapping *mapping) {
    const struct ph_mapping *low = mapping, *high = mapping;
    const struct ph_mapping *const last = mappings->items + ph_vector_count(mappings) - 1;
    while (low > mappings->items && low[-1].range.to == low->range.from && may_hold_frames(low - 1))
        low--;
    while (high < last && high[1].range.from == high->range.to && may_hold_frames(high + 1))
        high++;
    return (struct ph_range){low->range.from, high->range.to};
}

/* Returns the block or the run of mappings that has an address, or an empty range. */
static struct ph_range extent_at(const ph_mapping_vector *mappings, uintptr_t address) {
    size_t size;
    enum ph_kind kind;
    const uintptr_t block = (uintptr_t)ph_heap_find((const void *)address, &size, &kind);
    if (block)
        return (struct ph_range){block, block + size};
    const struct ph_mapping *mapping = ph_mapping_from(mappings, address);
    return mapping && mapping->range.from <= address && mapping->readable
               ? join_neighbours(mappings, mapping)
               : (struct ph_range){address, address};
}

/* Whether readable mappings, with no gap between them, hold all of a range outside the heap. */
static bool is_contiguous(const ph_mapping_vector *mappings, struct ph_range range) {
    if (ph_heap_contains((const void *)range.from))
        return range.to <= extent_at(mappings, range.from).to;
    for (uintptr_t end; range.from < range.to; range.from = end)
        if ((end = extent_at(mappings, range.from).to) == range.from)
            return false;
    return true;
}

/*
 * Adds the frames of a stack. If its pointer does not lead to its end, the thread is running on
 * another, such as a signal stack. Then the rest of that one counts, and all of its own.
 */
static bool add_stack(ph_range_vector *roots, const ph_mapping_vector *mappings,
                      struct ph_range stack, bool counts_below) {
    struct ph_range current = extent_at(mappings, stack.from);
    if (current.to - stack.from <= MAX_RED_ZONE) {
        if (!ph_ranges_add(roots, (struct ph_range){stack.from, current.to}))
            return false;
        current = extent_at(mappings, stack.from + MAX_RED_ZONE);
    }
    const uintptr_t from = counts_below ? current.from : ph_max(stack.from, current.from);
    if (from < stack.to && is_contiguous(mappings, (struct ph_range){from, stack.to}))
        return ph_ranges_add(roots, (struct ph_range){from, stack.to});
    const struct ph_range own = extent_at(mappings, stack.to - 1);
    return ph_ranges_add(roots, (struct ph_range){from, current.to}) &&
           (own.from == own.to || ph_ranges_add(roots, (struct ph_range){own.from, stack.to}));
}

/* The main thread's stack is known by its mapping, and does not end at its thread pointer. */
static bool add_own_stacks(ph_range_vector *roots, const ph_range_vector *stacks,
                           const ph_mapping_vector *mappings) {
    struct ph_range main_stack = {0};
    PH_FOR_EACH_ITEM (mapping, mappings)
        if (mapping->kind == PH_MAPPING_MAIN_STACK)
            main_stack = join_neighbours(mappings, mapping);
    PH_FOR_EACH_ITEM (stack, stacks) {
        const uintptr_t pointer = stack->from + MAX_RED_ZONE;
        if ((pointer < main_stack.from || pointer >= main_stack.to) &&
            !add_stack(roots, mappings, *stack, true))
            return false;
    }
    return ph_ranges_add(roots, main_stack);
}

static bool add_segment(void *context, const char *name, struct ph_range segment) {
    const bool is_wanted = !ph_client || ph_client->wants_segment(name, (void *)segment.from,
                                                                  segment.to - segment.from);
    return !is_wanted || ph_ranges_add(context, segment);
}

static bool append(ph_range_vector *to, const ph_range_vector *from) {
    return ph_vector_append(to, from->items, ph_vector_count(from));
}

/* Appends the parts of `ranges` that are not in `taken`, which it normalizes. */
static bool append_difference(ph_range_vector *to, const ph_range_vector *ranges,
                              ph_range_vector *taken) {
    ph_ranges_normalize(taken);
    PH_FOR_EACH_ITEM (range, ranges)
        if (!ph_ranges_add_gaps(to, taken, *range))
            return false;
    return true;
}

/* Appends all that a narrow scope leaves out. */
static bool add_out_of_scope(ph_range_vector *left_out, const struct ph_root_policy *policy,
                             const ph_mapping_vector *mappings) {
    static ph_range_vector selected;
    ph_vector_clear(&selected);
    if (!append(&selected, &policy->added) ||
        (policy->scope == PH_ROOTS_STATIC &&
         !ph_visit_data_segments(mappings, add_segment, &selected)) ||
        (!policy->stacks_are_pushed && !add_own_stacks(&selected, &policy->stacks, mappings)))
        return false;
    ph_ranges_normalize(&selected);
    return ph_ranges_add_gaps(left_out, &selected, everything);
}

/* Names those of the threads' own stacks that are blocks, which may be malloc's. */
static bool name_stacks_in_heap(struct ph_root_policy *policy, const ph_mapping_vector *mappings) {
    ph_range_vector *named = &policy->named;
    bool fits = true;
    PH_FOR_EACH_ITEM (stack, &policy->stacks) {
        if (ph_heap_contains((const void *)stack->from))
            fits &= ph_ranges_add(named, extent_at(mappings, stack->from));
        if (ph_heap_contains((const void *)stack->to))
            fits &= ph_ranges_add(named, extent_at(mappings, stack->to));
    }
    return fits;
}

/*
 * Outside the heap, a stack is not named: its extent may be a guess, which takes in guard pages or
 * phalloc's own tables, and only the search of the mappings allows for those.
 */
static bool push_stacks(struct ph_root_policy *policy, const ph_mapping_vector *mappings) {
    const size_t first = ph_vector_count(&policy->pushed);
    bool fits = true;
    PH_FOR_EACH_ITEM (stack, &policy->stacks)
        fits &= add_stack(&policy->pushed, mappings, *stack, false);
    for (size_t index = first; index < ph_vector_count(&policy->pushed); index++)
        if (ph_heap_contains((const void *)policy->pushed.items[index].from))
            fits &= ph_ranges_add(&policy->named, policy->pushed.items[index]);
    return fits;
}

bool ph_root_policy_resolve(struct ph_root_policy *policy, const ph_mapping_vector *mappings) {
    static ph_range_vector left_out;
    ph_vector_clear(&left_out);
    ph_vector_clear(&policy->unsearched);
    ph_vector_clear(&policy->named);
    const bool fits = !policy->is_incomplete && append(&left_out, &policy->excluded) &&
                      append_difference(&policy->named, &policy->added, &left_out) &&
                      append(&policy->named, &policy->pushed) &&
                      (policy->stacks_are_pushed ? push_stacks(policy, mappings)
                                                 : name_stacks_in_heap(policy, mappings)) &&
                      (!policy->is_narrow || add_out_of_scope(&left_out, policy, mappings)) &&
                      append_difference(&policy->unsearched, &left_out, &policy->pushed);
    ph_ranges_normalize(&policy->unsearched);
    ph_ranges_normalize(&policy->named);
    return fits;
}
