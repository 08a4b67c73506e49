#include "lib/persist/commit/outside_pointers.h"

#include "lib/heap/heap.h"
#include "lib/heap/slot.h"
#include "lib/os/process/sandbox.h"

#include <fcntl.h>

#define LOWEST_ADDRESS (UINT64_C(1) << 32)

/* The process's mappings, read at most once in a search. Under the collector's lock. */
static ph_mapping_vector mappings;

struct search {
    struct ph_persistent *heap;
    bool has_read_mappings;
};

static bool reads_as_text(uintptr_t value) {
    for (; value; value >>= 8)
        if ((uint8_t)value < ' ' || (uint8_t)value > '~')
            return false;
    return true;
}

/* A quick test, which passes few words but pointers. One may point just past a heap's end. */
PH_INLINE bool is_candidate(const struct ph_space *space, uintptr_t value, uintptr_t end) {
    return value - LOWEST_ADDRESS < end - LOWEST_ADDRESS &&
           value - ph_base(space) > ph_slice_bytes(ph_slice_count(space)) &&
           !reads_as_text(value) && !ph_secondary_space_at((void *)(value - 1));
}

/* Without /proc the list is empty, and only pointers to phalloc's own blocks are found. */
static const struct ph_mapping *mapping_at(struct search *search, uintptr_t address) {
    if (!search->has_read_mappings) {
        search->has_read_mappings = true;
        ph_vector_clear(&mappings);
        if (!ph_sandbox_is_self_imposed())
            ph_proc_lines(ph_proc_open(AT_FDCWD, PH_PROC "maps"), ph_maps_parse, &mappings);
    }
    for (size_t from = 0, to = ph_vector_count(&mappings); from < to;) {
        const size_t middle = from + (to - from) / 2;
        const struct ph_mapping *mapping = &mappings.items[middle];
        if (address < mapping->range.from)
            to = middle;
        else if (address >= mapping->range.to)
            from = middle + 1;
        else
            return mapping;
    }
    return NULL;
}

/* Says what a candidate points at, or returns NULL if that is nothing that a program would. */
static const char *name_target(struct search *search, const void *target) {
    size_t size;
    enum ph_kind kind;
    if (ph_heap_contains(target))
        return !ph_primary_space.maps_file && ph_heap_find(target, &size, &kind)
                   ? "a block in ordinary memory"
                   : NULL;
    const struct ph_mapping *mapping = mapping_at(search, (uintptr_t)target);
    if (!mapping || !(mapping->readable || mapping->executable))
        return NULL;
    if (mapping->kind == PH_MAPPING_MAIN_STACK)
        return "the stack";
    return mapping->kind == PH_MAPPING_REGULAR_FILE ? "code, a vtable, a constant or a global"
                                                    : "ordinary memory";
}

static PH_NOINLINE bool check_word(struct search *search, const void *const *word) {
    struct ph_persistent *heap = search->heap;
    const void *value = *word;
    const char *target = name_target(search, value);
    if (!target)
        return true;
    if (!ph_heap_restore(heap->space, word))
        return ph_persistent_is_healthy(heap);
    const struct ph_slot slot = ph_slot_at(heap->space, word);
    return !slot.is_live ||
           PH_FAIL(&heap->pager.error, EFAULT,
                   "the block at %p, of %zu bytes, points out of the heap: at offset %zu it has "
                   "%p, the address of %s",
                   (void *)slot.start, slot.size, (size_t)((const char *)word - slot.start), value,
                   target);
}

bool ph_refuse_outside_pointers(const struct ph_commit_pause *pause) {
    struct search search = {.heap = pause->heap};
    const uintptr_t end = ph_address_space_end();
    PH_FOR_EACH_MEMBER (index, &search.heap->chosen) {
        const void *const *words = (const void *)ph_page_address(search.heap, index);
        for (const void *const *word = words; word < words + PH_PAGE / sizeof *word; word++)
            if (PH_UNLIKELY(is_candidate(search.heap->space, (uintptr_t)*word, end)) &&
                !check_word(&search, word))
                return false;
    }
    return true;
}

void ph_wipe_outside_pointers(struct ph_space *space, void *block) {
    const uintptr_t end = ph_address_space_end();
    const struct ph_slot slot = ph_slot_at(space, block);
    uintptr_t *words = block;
    /* The free that follows aborts on any other address. */
    if (slot.is_live && slot.start == block)
        for (uintptr_t *word = words; word < words + slot.size / sizeof *word; word++)
            if (PH_UNLIKELY(is_candidate(space, *word, end)))
                *word = 0;
}
