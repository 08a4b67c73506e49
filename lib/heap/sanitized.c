#include "lib/heap/sanitized.h"

#include "lib/heap/binding.h"
#include "lib/heap/block.h"
#include "lib/heap/slot.h"
#include "lib/os/process/dso.h"
#include "lib/os/process/imports.h"
#include "lib/os/process/sanitizer.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

enum {
    MIN_REDZONE = 16,
    /* Only small blocks are kept, so a quarantine holds 256 MiB at the very most. */
    QUARANTINE_BLOCKS = 1024,
};

struct quarantine {
    void *_Atomic blocks[QUARANTINE_BLOCKS];
    _Atomic size_t added, suspensions;
};

/* One for each secondary space's number. Constant once ph_is_sanitized is set. */
static struct quarantine *quarantines;
static atomic_bool shares_primary;

/*
 * Hides the library's own calls from a sanitizer's interceptors: it copies whole pages, under locks
 * that they cannot see. A sanitizer is bound before phalloc, so the next definition is libc's.
 */
static bool bind_to_libc(const struct ph_dso *self, const void *unused) {
    (void)unused;
    static const char names[][8] = {"memchr",  "memcmp", "memcpy",  "memmem", "memmove", "memrchr",
                                    "memset",  "strcmp", "strcspn", "strlen", "strncmp", "strnlen",
                                    "strrchr", "strchr", "qsort",   "statx"};
    for (size_t index = 0; self->name[0] && index < sizeof names / sizeof *names; index++) {
        const void *function = dlsym(RTLD_NEXT, names[index]);
        if (function)
            ph_redirect_imports_in(self, names[index], function);
    }
    return true;
}

static void connect_to_tool(void) {
    if (ph_is_under_sanitizer())
        ph_dso_find(PH_SELF, bind_to_libc, NULL, NULL);
    else if (!ph_is_under_memcheck())
        return;
    const size_t bytes = (1 + PH_MAX_SECONDARY_SPACES) * sizeof *quarantines;
    ph_wanted_primary_base = ph_sanitizer_addresses(PH_FOR_PRIMARY_SPACE).from;
    if (!ph_serves_malloc() && (quarantines = ph_map(ph_round_up(bytes, ph_page_size()))))
        ph_is_sanitized = true;
}

void ph_sanitized_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, connect_to_tool);
}

static bool is_poisonable(const struct ph_space *space) {
    return ph_is_sanitized && (ph_is_secondary(space) || !shares_primary);
}

/*
 * ThreadSanitizer must know that a block's last user comes before its next. Blocks change their
 * bounds, so each slice's last byte stands for all of them.
 */
static void for_each_slice(void (*synchronize)(const void *), const char *start, size_t size) {
    for (uintptr_t at = (uintptr_t)start; at < (uintptr_t)start + size; at++) {
        at |= PH_SLICE_SIZE - 1;
        synchronize((void *)at);
    }
}

static void *allocate(struct ph_space *space, struct ph_region *region, size_t size,
                      size_t alignment, bool zeroed) {
    size = ph_max(size, 1);
    const size_t padded = ph_min(size, SIZE_MAX - MIN_REDZONE) + MIN_REDZONE;
    ph_valgrind_mute();
    char *block = region ? ph_region_allocate(region, padded, alignment, zeroed)
                         : ph_heap_allocate_in(space, padded, alignment, zeroed);
    ph_valgrind_unmute();
    if (!block)
        return NULL;
    for_each_slice(ph_sanitizer_acquire, block, size);
    if (is_poisonable(space)) {
        ph_sanitizer_remove_block(block); /* a collection may have freed one here */
        ph_poison(block, ph_heap_usable_size_in(space, block));
        ph_sanitizer_add_block(block, size, zeroed);
    }
    return block;
}

void *ph_sanitized_allocate_in(struct ph_space *space, size_t size, size_t alignment, bool zeroed) {
    return allocate(space, NULL, size, alignment, zeroed);
}

void *ph_sanitized_allocate_in_region(struct ph_region *region, size_t size, size_t alignment,
                                      bool zeroed) {
    return allocate(&ph_primary_space, region, size, alignment, zeroed);
}

static void release(struct ph_space *space, void *block) {
    if (!block)
        return;
    ph_valgrind_mute();
    ph_heap_free_in(space, block);
    ph_valgrind_unmute();
}

/* A commit that suspends the quarantine meanwhile either finds the block there, or is seen here. */
static void put_in_quarantine(struct ph_space *space, void *block) {
    struct quarantine *quarantine = &quarantines[space->number];
    void *_Atomic *place = &quarantine->blocks[quarantine->added++ % QUARANTINE_BLOCKS];
    release(space, atomic_exchange(place, block));
    if (quarantine->suspensions)
        release(space, atomic_exchange(place, NULL));
}

/* Returns a block's usable size, or 0 if it cannot be changed. Aborts if it is not live. */
static size_t check(struct ph_space *space, const void *block) {
    if (space->backing->read_only || !ph_heap_restore(space, block))
        return 0;
    if (ph_is_poisoned(block))
        ph_abort_not_live(block);
    return ph_block_check(space, block, ph_tag_at(space, block)).usable;
}

void ph_sanitized_free(struct ph_space *space, void *block) {
    const size_t usable = check(space, block);
    if (!usable)
        return;
    for_each_slice(ph_sanitizer_release, block, usable);
    if (is_poisonable(space)) {
        ph_sanitizer_remove_block(block);
        ph_poison(block, usable);
    }
    if (ph_is_secondary(space) && usable <= PH_CLASS_MAX_SIZE)
        put_in_quarantine(space, block);
    else
        release(space, block);
}

/* The block always moves, so that a use of its old address is seen. */
void *ph_sanitized_reallocate(struct ph_space *space, void *block, size_t size) {
    struct ph_region *region = ph_region_at(block);
    if (!region && !ph_is_secondary(space))
        return ph_heap_reallocate_in(space, block, size);
    const size_t kept = ph_min(check(space, block), size);
    void *moved = kept ? allocate(space, region, size, 1, false) : NULL;
    if (!moved) {
        errno = ENOMEM;
        return NULL;
    }
    ph_note_copy_source(space, block, kept);
    ph_valgrind_mute();
    memcpy(moved, block, kept);
    ph_valgrind_unmute();
    ph_give_refcount(space, moved, ph_take_refcount(space, block));
    ph_sanitized_free(space, block);
    return moved;
}

void ph_sanitized_suspend(struct ph_space *space) {
    if (!ph_is_sanitized)
        return;
    struct quarantine *quarantine = &quarantines[space->number];
    quarantine->suspensions++;
    for (size_t index = 0; index < QUARANTINE_BLOCKS; index++)
        if (quarantine->blocks[index])
            release(space, atomic_exchange(&quarantine->blocks[index], NULL));
    ph_valgrind_mute();
}

void ph_sanitized_resume(struct ph_space *space) {
    if (!ph_is_sanitized)
        return;
    ph_valgrind_unmute();
    quarantines[space->number].suspensions--;
}

/* Returns the addresses that a space has mapped. */
static struct ph_slot all_of(const struct ph_space *space) {
    return (struct ph_slot){.start = ph_slice_address(space, 1),
                            .size = ph_slice_bytes(ph_excess(ph_slice_count(space), 1))};
}

/* Steps `slot`, which starts empty at the start of `within`. Returns false at the end. */
static bool next_slot(const struct ph_space *space, struct ph_slot within, struct ph_slot *slot) {
    const char *next = slot->start + slot->size;
    if (next >= within.start + within.size)
        return false;
    *slot = ph_slot_at(space, next);
    return true;
}

static void remove_blocks(const struct ph_space *space, struct ph_slot within) {
    if (!ph_is_under_valgrind())
        return;
    for (struct ph_slot slot = {.start = within.start}; next_slot(space, within, &slot);)
        if (slot.is_live)
            ph_sanitizer_remove_block(slot.start);
}

void ph_sanitized_attach(struct ph_space *space) {
    if (!ph_is_sanitized)
        return;
    const struct ph_slot all = all_of(space);
    ph_unpoison(all.start, all.size);
    /* After damage to the tables, nobody knows what is free. */
    for (size_t offset = 0; offset < all.size; offset += PH_SLICE_SIZE)
        if (!ph_heap_restore(space, all.start + offset))
            return;
    for (struct ph_slot slot = {.start = all.start}; next_slot(space, all, &slot);)
        if (!slot.is_live)
            ph_poison(slot.start, slot.size);
}

void ph_sanitized_detach(struct ph_space *space) {
    if (!ph_is_sanitized)
        return;
    ph_sanitized_suspend(space);
    const struct ph_slot all = all_of(space);
    remove_blocks(space, all);
    ph_unpoison(all.start, all.size);
    ph_sanitized_resume(space);
}

void ph_sanitized_end_region(const struct ph_region *region) {
    const struct ph_space *space = &ph_primary_space;
    for (size_t index = 1; ph_is_sanitized && index < ph_slice_count(space); index++) {
        const struct ph_slot slice = {.start = ph_slice_address(space, index),
                                      .size = PH_SLICE_SIZE};
        if (ph_region_at(slice.start) != region)
            continue;
        for_each_slice(ph_sanitizer_release, slice.start, slice.size);
        remove_blocks(space, slice);
        (is_poisonable(space) ? ph_poison : ph_unpoison)(slice.start, slice.size);
    }
}

void ph_sanitized_leave_primary(void) {
    const struct ph_slot all = all_of(&ph_primary_space);
    if (!atomic_exchange(&shares_primary, true) && ph_is_sanitized)
        ph_unpoison(all.start, all.size);
}
