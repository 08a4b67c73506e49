/*
 * Checks of the small blocks that a program frees or resizes. Each aborts with one line if it finds
 * that the block is not live, and all catch a pointer that is not a block's start.
 *
 * In an exact space (live.h) they catch every block that is not live. Elsewhere they catch at least
 * the last PH_RECENT_FREES blocks that the thread freed in the class. Those are the newest in the
 * bin, where the fast path looks for them (bins.h). When some may have gone to their spans
 * instead, the bin is UNSETTLED until it has taken that many more, and the check reads the span's
 * bitmaps and the whole bin.
 *
 * `cache` is the one that would take the block, or else the shared cache.
 */
#pragma once

#include "lib/heap/thread/cache.h"

/* Aborts with the right message for an address in a span of this class, where no live block starts.
 */
PH_COLD _Noreturn void ph_check_fail(const struct ph_space *space, size_t size_class,
                                     const void *block);

/* For a block that stays live. It is any address in a span of this class. */
void ph_check_live(const struct ph_space *space, const struct ph_cache *cache, size_t size_class,
                   const void *block);

/* The same for a block that the caller goes on to free. */
PH_INLINE void ph_check_free(const struct ph_space *space, const struct ph_cache *cache,
                             size_t size_class, const void *block) {
    if (!space->is_exact)
        ph_check_live(space, cache, size_class, block);
    else if (PH_UNLIKELY(!ph_clear_live(space, block)))
        ph_check_fail(space, size_class, block);
}

/* The fast path of free in an exact space, for any tag. False as from ph_bin_push. */
PH_INLINE bool ph_cache_push_exact(const struct ph_space *space, struct ph_cache *cache, size_t tag,
                                   void *block) {
    if (PH_UNLIKELY(ph_bin_is_full(&cache->bins, tag) || !ph_clear_live(space, block)))
        return false;
    ph_bin_add(&cache->bins, true, tag, block);
    return true;
}

/* Makes a space exact that may have blocks already. With every lock, and every bin closed. */
void ph_check_exactly(struct ph_space *space);
