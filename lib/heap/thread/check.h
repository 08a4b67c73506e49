/*
 * Checks the small blocks that a program frees or resizes. A check aborts with one line if it finds
 * that the block is not live. Every check catches a pointer that is not the start of a block.
 *
 * In a strict space (span/live.h) the checks catch every block that is not live. Elsewhere they
 * catch at least the last PH_RECENT_FREES blocks that the thread freed in the class. Those are
 * normally the newest in the bin, where the fast path looks for them (bins.h). After a flush has
 * sent some of them to their spans, the next PH_RECENT_FREES frees take the slow path, which reads
 * the span's bitmaps and the whole bin.
 *
 * In each function, `block` is any address in a span of `size_class`, and `cache` is the one that
 * would take the block, which may be the closed cache.
 */
#pragma once

#include "lib/heap/thread/cache.h"

/* Aborts with the message that fits an address at which no live block starts. */
PH_COLD _Noreturn void ph_check_fail(const struct ph_space *space, size_t size_class,
                                     const void *block);

/* Checks a block that stays live. */
void ph_check_live(const struct ph_space *space, const struct ph_cache *cache, size_t size_class,
                   const void *block);

/* Checks a block that the caller goes on to free, and clears its live bit if it has one. */
PH_INLINE void ph_check_free(const struct ph_space *space, const struct ph_cache *cache,
                             size_t size_class, const void *block) {
    if (!space->is_strict)
        ph_check_live(space, cache, size_class, block);
    else if (PH_UNLIKELY(!ph_clear_live(space, block)))
        ph_check_fail(space, size_class, block);
}

/* The fast path of free in a strict space, for any tag. False if the bin refuses the block. */
PH_INLINE bool ph_cache_push_strict(const struct ph_space *space, struct ph_cache *cache,
                                    size_t tag, void *block) {
    if (PH_UNLIKELY(!ph_cache_has_room(cache, tag) || !ph_clear_live(space, block)))
        return false;
    ph_bin_push(&cache->bins, PH_STRICT, tag, block);
    return true;
}

/*
 * With every allocator lock: makes a space strict that may have blocks already. Returns false, with
 * nothing done, if some bin is open, since that would go on handing out blocks that are not marked
 * live.
 */
bool ph_make_strict(struct ph_space *space);
