#include "lib/heap/thread/thread.h"

#include "lib/base/locks.h"
#include "lib/base/options.h"
#include "lib/heap/heap.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/thread/check.h"
#include "lib/heap/thread/region_cache.h"
#include "lib/os/core/memory.h"
#include "lib/os/core/metadata.h"

#include <pthread.h>

enum {
    /*
     * libc frees a few blocks after a thread's last key destructor has run. If that gave the thread
     * a cache, nothing would take it back.
     */
    FREES_BEFORE_ATTACHING = 64,
    /* Caches are mapped in batches that double up to this, to keep the mappings few. */
    MAX_BATCH = 64,
};

struct ph_space ph_ordinary_space = {.backing = &ph_anonymous_backing,
                                     .purge_lock = PH_LOCK_INIT(PH_RANK_PURGE),
                                     .lock = PH_LOCK_INIT(PH_RANK_SPACE)};
struct ph_cache ph_shared_cache;
PH_THREAD_LOCAL struct ph_cache *ph_thread_caches[PH_KINDS] = {&ph_shared_cache, &ph_shared_cache,
                                                               &ph_shared_cache, &ph_shared_cache};
PH_THREAD_LOCAL struct ph_cache *ph_thread_sources[PH_KINDS] = {&ph_shared_cache, &ph_shared_cache,
                                                                &ph_shared_cache, &ph_shared_cache};

struct ph_space *ph_secondary_spaces[1 + PH_MAX_SECONDARY_SPACES];
_Atomic size_t ph_secondary_total;

static PH_THREAD_LOCAL bool has_ended;
static PH_THREAD_LOCAL uint8_t frees_unattached;
static PH_THREAD_LOCAL uint8_t everything_depth;

static struct ph_cache first_cache;

static struct {
    struct ph_lock lock; /* guards the rest */
    struct ph_cache *abandoned;
    struct ph_cache *unused;
    size_t unused_count, made;
    pthread_key_t key; /* its destructor is how we learn that a thread has ended */
    bool has_key;
} registry = {.lock = PH_LOCK_INIT(PH_RANK_THREADS)};

static void set_vacant(struct ph_cache *cache, bool abandoned) {
    atomic_store_explicit(&cache->arena.abandoned, abandoned, memory_order_relaxed);
}

static void add_vacant(struct ph_cache *cache) {
    for (enum ph_kind kind = 0; kind < PH_KINDS; kind++)
        if (cache->kin[kind])
            set_vacant(cache->kin[kind], true);
    for (size_t number = 1; number <= ph_secondary_count(); number++) {
        if (cache->guests[number]) {
            set_vacant(cache->guests[number], true);
            atomic_store_explicit(&cache->guests[number]->is_routed_to, false,
                                  memory_order_relaxed);
        }
    }
    for (size_t index = 0; index < PH_REGION_CACHES && cache->for_regions.caches[index]; index++)
        atomic_store_explicit(&cache->for_regions.caches[index]->is_routed_to, false,
                              memory_order_release);
    cache->next_vacant = registry.abandoned;
    registry.abandoned = cache;
}

void ph_thread_close_caches(void) {
    for (enum ph_kind kind = 0; kind < PH_KINDS; kind++)
        if (ph_thread_caches[kind] != &ph_shared_cache)
            ph_cache_close(ph_thread_caches[kind]);
    for (size_t number = 1; ph_thread_cache != &ph_shared_cache && number <= ph_secondary_count();
         number++)
        if (ph_thread_cache->guests[number])
            ph_cache_close(ph_thread_cache->guests[number]);
    ph_region_close_caches();
}

static void detach(void *unused) {
    (void)unused;
    struct ph_cache *cache = ph_thread_cache;
    ph_thread_close_caches();
    /* Other destructors may allocate after this one. They get the shared cache. */
    for (enum ph_kind kind = 0; kind < PH_KINDS; kind++) {
        if (ph_thread_caches[kind] != &ph_shared_cache)
            ph_arena_publish_idle(&ph_thread_caches[kind]->arena);
        ph_thread_caches[kind] = ph_thread_sources[kind] = &ph_shared_cache;
    }
    has_ended = true;
    if (cache == &ph_shared_cache)
        return;

    ph_lock(&registry.lock);
    add_vacant(cache);
    ph_unlock(&registry.lock);
    ph_purge_if_due(&ph_ordinary_space, 0);
}

static void start_registry(void) {
    set_vacant(&ph_shared_cache, true);
    ph_arena_start(&ph_shared_cache.arena, &ph_ordinary_space, PH_KIND_ORDINARY, &ph_thread_role);
    registry.unused = &first_cache;
    registry.unused_count = 1;
    registry.has_key = pthread_key_create(&registry.key, detach) == 0;
}

static struct ph_cache *make_cache(struct ph_space *space, enum ph_kind kind,
                                   const struct ph_arena_role *role) {
    if (!registry.unused)
        start_registry();
    if (!registry.unused_count) {
        const size_t count = ph_min(registry.made, MAX_BATCH);
        struct ph_cache *batch = ph_map(ph_round_up(count * sizeof *batch, ph_page_size()));
        if (!batch)
            return NULL;
        registry.unused = batch;
        registry.unused_count = count;
    }
    struct ph_cache *cache = registry.unused++;
    registry.unused_count--;
    registry.made++;
    cache->kin[kind] = cache;
    set_vacant(cache, true);
    ph_arena_start(&cache->arena, space, kind, role);
    return cache;
}

static struct ph_cache *claim_cache(void) {
    ph_lock(&registry.lock);
    if (!registry.unused)
        start_registry();
    struct ph_cache *cache = NULL;
    if (registry.abandoned) {
        cache = registry.abandoned;
        registry.abandoned = cache->next_vacant;
    } else if (registry.has_key) {
        cache = make_cache(&ph_ordinary_space, PH_KIND_ORDINARY, &ph_thread_role);
    }
    ph_unlock(&registry.lock);
    return cache;
}

/* Under PHALLOC_GC, closed ordinary bins are what sends malloc to watched blocks. */
static bool may_open_bins(const struct ph_arena *arena) {
    return arena->kind != PH_KIND_ORDINARY || arena->space->number || ph_options.gc == PH_GC_OFF;
}

static void occupy(struct ph_cache *cache) {
    set_vacant(cache, false);
    /* One that a fork took from its thread still has blocks. */
    if (cache->stack_used)
        ph_cache_close(cache);
    cache->opens_bins = may_open_bins(&cache->arena);
}

static void move_into(struct ph_cache *cache) {
    occupy(cache);
    for (size_t number = 1; number <= ph_secondary_count(); number++)
        if (cache->guests[number])
            occupy(cache->guests[number]);
    ph_thread_caches[cache->arena.kind] = cache;
    ph_thread_sources[cache->arena.kind] = ph_usual_source(cache);
}

static struct ph_cache *attach_ordinary(void) {
    struct ph_cache *cache = has_ended ? NULL : claim_cache();
    if (!cache)
        return &ph_shared_cache;
    /* First, because pthread_setspecific may allocate. */
    move_into(cache);
    ph_region_close_caches(); /* as in occupy */
    cache->last_error[0] = '\0';
    if (pthread_setspecific(registry.key, &registry) != 0) {
        detach(NULL);
        has_ended = false;
    }
    return ph_thread_cache;
}

struct ph_cache *ph_thread_attach(enum ph_kind kind) {
    struct ph_cache *ordinary =
        ph_thread_cache != &ph_shared_cache ? ph_thread_cache : attach_ordinary();
    if (kind == PH_KIND_ORDINARY)
        return ordinary;
    ph_lock(&registry.lock);
    if (!ordinary->kin[kind])
        ordinary->kin[kind] = make_cache(&ph_ordinary_space, kind, &ph_thread_role);
    struct ph_cache *cache = ordinary->kin[kind];
    ph_unlock(&registry.lock);
    if (cache && ordinary != &ph_shared_cache)
        move_into(cache);
    return cache;
}

struct ph_cache *ph_thread_cache_of_samples(enum ph_kind kind) {
    static struct ph_cache *caches[PH_KINDS];
    ph_thread_own_cache(&ph_ordinary_space, PH_KIND_ORDINARY); /* which starts the registry */
    ph_lock(&registry.lock);
    if (!caches[kind] && (caches[kind] = make_cache(&ph_ordinary_space, kind, &ph_sample_role)))
        set_vacant(caches[kind], false);
    struct ph_cache *cache = caches[kind];
    ph_unlock(&registry.lock);
    return cache;
}

struct ph_cache *ph_thread_attach_guest(struct ph_space *space) {
    struct ph_cache *ordinary = ph_thread_attach(PH_KIND_ORDINARY);
    const bool is_own = ordinary != &ph_shared_cache;
    struct ph_cache **guest = &ordinary->guests[space->number];
    if (!is_own || !*guest) {
        ph_lock(&registry.lock);
        if (!*guest)
            *guest = make_cache(space, PH_KIND_ORDINARY, &ph_thread_role);
        ph_unlock(&registry.lock);
        if (is_own && *guest)
            occupy(*guest);
    }
    if (is_own)
        ordinary->last_guest = *guest;
    return *guest;
}

bool ph_secondary_register(struct ph_space *space) {
    ph_lock(&registry.lock);
    const size_t number = ph_secondary_count() + 1;
    if (number <= PH_MAX_SECONDARY_SPACES) {
        ph_lock_init(&space->purge_lock, PH_RANK_PURGE);
        ph_lock_init(&space->lock, PH_RANK_SPACE);
        space->backing = &ph_anonymous_backing;
        space->number = number;
        ph_secondary_spaces[number] = space;
        atomic_store_explicit(&ph_secondary_total, number, memory_order_release);
    }
    ph_unlock(&registry.lock);
    return space->number;
}

struct ph_arena *ph_create_abandoned_arena(struct ph_space *space, enum ph_kind kind) {
    ph_lock(&registry.lock);
    struct ph_cache *cache = make_cache(space, kind, &ph_abandoned_role);
    ph_unlock(&registry.lock);
    return cache ? &cache->arena : NULL;
}

static bool has_open_bins(const struct ph_space *space) {
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next)
        for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++)
            if (ph_cache_floor(ph_cache_of(arena), size_class))
                return true;
    return false;
}

/* Another thread's open bins would go on handing out blocks that are not marked live. */
static void start_strict_checks(void) {
    ph_thread_close_caches();
    ph_lock_everything();
    if (has_open_bins(&ph_ordinary_space))
        ph_warn("PHALLOC_CHECKS=strict has no effect: another thread allocated before start-up");
    else
        ph_check_exactly(&ph_ordinary_space);
    ph_unlock_everything();
}

void ph_heap_configure(void) {
    if (ph_thread_cache != &ph_shared_cache)
        move_into(ph_thread_cache);
    if (ph_options.checks == PH_CHECKS_STRICT && !ph_ordinary_space.is_exact)
        start_strict_checks();
}

bool ph_thread_frees_often(void) {
    /* From now on we hear of its end, and so do not count the frees that come after that. */
    if (frees_unattached == 0 && !has_ended && registry.has_key)
        pthread_setspecific(registry.key, &registry);
    if (frees_unattached < FREES_BEFORE_ATTACHING)
        frees_unattached++;
    return frees_unattached == FREES_BEFORE_ATTACHING;
}

static void visit_rank(struct ph_space *space, enum ph_lock_rank rank, ph_lock_visitor *visit) {
    if (rank == PH_RANK_PURGE || rank == PH_RANK_SPACE) {
        visit(rank == PH_RANK_PURGE ? &space->purge_lock : &space->lock);
        return;
    }
    for (struct ph_arena *arena = rank == PH_RANK_REGION ? ph_first_region_arena(space)
                                                         : ph_first_arena(space);
         arena; arena = arena->next) {
        if (rank == PH_RANK_ARENA_GROWTH)
            visit(&arena->grow_lock);
        else if (rank == arena->role.lock_rank)
            visit(&arena->lock);
    }
}

/* Visits the locks that the first two guard the lists of. */
static void visit_inner_locks(ph_lock_visitor *visit) {
    for (enum ph_lock_rank rank = PH_RANK_PURGE; rank <= PH_RANK_SPACE; rank++) {
        visit_rank(&ph_ordinary_space, rank, visit);
        for (size_t number = 1; number <= ph_secondary_count(); number++)
            visit_rank(ph_secondary_spaces[number], rank, visit);
    }
    visit(&ph_options_lock);
    visit(&ph_stacks_lock);
    visit(&ph_samples_lock);
    visit(&ph_metadata_lock);
}

void ph_visit_every_lock(ph_lock_visitor *visit) {
    visit(&registry.lock);
    visit(&ph_regions_lock);
    visit_inner_locks(visit);
}

void ph_lock_everything(void) {
    if (everything_depth++)
        return;
    ph_visit_every_lock(ph_lock_in_series);
    ph_holds_every_lock = true;
}

void ph_unlock_everything(void) {
    if (--everything_depth)
        return;
    ph_holds_every_lock = false;
    visit_inner_locks(ph_unlock);
    ph_unlock(&ph_regions_lock);
    ph_unlock(&registry.lock);
    ph_purge_if_requested(&ph_ordinary_space);
    for (size_t number = 1; number <= ph_secondary_count(); number++)
        ph_purge_if_requested(ph_secondary_spaces[number]);
}

void ph_thread_forget_others(void) {
    registry.abandoned = NULL;
    for (struct ph_arena *arena = ph_first_arena(&ph_ordinary_space); arena; arena = arena->next) {
        struct ph_cache *cache = ph_cache_of(arena);
        if (arena->kind == PH_KIND_ORDINARY && arena->role.earns_allowance &&
            cache != ph_thread_cache && cache != &ph_shared_cache)
            add_vacant(cache);
    }
}
