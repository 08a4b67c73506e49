#include "lib/heap/thread/thread.h"

#include "lib/heap/reclaim/purge.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/thread/region_cache.h"
#include "lib/os/process/coarse_clock.h"

#include <pthread.h>

enum {
    /*
     * libc frees a few blocks after a thread's last key destructor has run. If those frees attached
     * the thread, nothing would detach it. An unattached thread also frees straight to the span, so
     * a block handed over by another thread is not reused in a cache line that the two share.
     */
    FREES_BEFORE_ATTACHING = 64,
    ENTRY_BYTES = PH_CACHE_ENTRIES * sizeof(void *),
    THREAD_BYTES = sizeof(struct ph_arena) + sizeof(struct ph_thread) + ENTRY_BYTES,
    /* Batches double up to this size, which keeps the mappings few. */
    MAX_BATCH_BYTES = 64 * THREAD_BYTES,
};
_Static_assert(ENTRY_BYTES % PH_CACHE_LINE == 0, "the first batch has no room for rounding");

/* lock_registry sets the backing. A pointer here would move the whole space out of .bss. */
struct ph_space ph_primary_space = {.purge_lock = PH_LOCK_INIT(PH_RANK_PURGE),
                                    .lock = PH_LOCK_INIT(PH_RANK_SPACE)};
struct ph_thread ph_no_thread;
PH_THREAD_LOCAL struct ph_cache *ph_thread_caches[] = {[0 ... PH_KINDS_IN_TLS - 1] =
                                                           ph_closed_cache};
PH_THREAD_LOCAL struct ph_cache *ph_fast_caches[] = {[0 ... PH_KINDS_IN_TLS - 1] = ph_closed_cache};
static const struct ph_other_caches no_other_caches = {
    .own = {[0 ... PH_OTHER_KINDS - 1] = ph_closed_cache},
    .fast = {[0 ... PH_OTHER_KINDS - 1] = ph_closed_cache},
};
PH_THREAD_LOCAL const struct ph_other_caches *ph_other_caches = &no_other_caches;

struct ph_lock ph_registry_lock = PH_LOCK_INIT(PH_RANK_THREADS);
const struct ph_registry_batch *ph_registry_batches;
struct ph_space *ph_secondary_spaces[1 + PH_MAX_SECONDARY_SPACES];
_Atomic size_t ph_secondary_total;

static PH_THREAD_LOCAL bool has_ended;
static PH_THREAD_LOCAL uint8_t frees_unattached;

/* Holds a fallback arena and the first thread, which saves start-up a system call. */
static struct {
    struct ph_registry_batch head;
    char bytes[sizeof(struct ph_arena) + THREAD_BYTES];
} first_batch;

static struct {
    struct ph_thread *all, *unused;
    size_t batch_used; /* bytes of the newest batch */
    size_t total_size; /* of all batches */
    pthread_key_t key; /* its destructor tells that a thread has ended */
    bool has_key;
    struct ph_arena *_Atomic fallback_arenas[PH_CACHE_INDEX_END];
} registry;

static void add_batch(struct ph_registry_batch *batch, size_t size) {
    *batch = (struct ph_registry_batch){ph_registry_batches, size};
    ph_registry_batches = batch;
    registry.batch_used = sizeof *batch;
    registry.total_size += size;
}

void *ph_registry_allocate(size_t size) {
    ph_assert_held(&ph_registry_lock);
    PH_ASSERT(size <= THREAD_BYTES);
    size = ph_round_up(size, PH_CACHE_LINE);
    if (size > ph_registry_batches->size - registry.batch_used) {
        const size_t bytes =
            ph_round_up(ph_min(registry.total_size, MAX_BATCH_BYTES), ph_page_size());
        struct ph_registry_batch *batch = ph_map(bytes);
        if (!batch)
            return NULL;
        add_batch(batch, bytes);
    }
    registry.batch_used += size;
    return (char *)ph_registry_batches + registry.batch_used - size;
}

static void set_abandoned(struct ph_arena *arena, bool abandoned) {
    atomic_store_explicit(&arena->abandoned, abandoned, memory_order_relaxed);
}

/* Returns a new arena that is followed by `extra` zeroed bytes, or NULL. */
static struct ph_arena *make_arena(struct ph_space *space, enum ph_kind kind,
                                   const struct ph_arena_role *role, size_t extra) {
    struct ph_arena *arena = ph_registry_allocate(sizeof *arena + extra);
    if (arena) {
        set_abandoned(arena, role != &ph_sample_role);
        ph_arena_start(arena, space, kind, role);
    }
    return arena;
}

static void detach(void *unused);

/* Takes the registry's lock, and starts the registry if this is its first use. */
static void lock_registry(void) {
    ph_lock(&ph_registry_lock);
    if (ph_registry_batches)
        return;
    ph_primary_space.backing = &ph_anonymous_backing;
    add_batch(&first_batch.head, sizeof first_batch);
    registry.fallback_arenas[PH_KIND_MANUAL] =
        make_arena(&ph_primary_space, PH_KIND_MANUAL, &ph_thread_role, 0);
    registry.has_key = pthread_key_create(&registry.key, detach) == 0;
}

struct ph_arena *ph_ensure_arena(struct ph_arena *_Atomic *place, struct ph_space *space,
                                 enum ph_kind kind, const struct ph_arena_role *role) {
    if (!*place) {
        lock_registry();
        if (!*place)
            *place = make_arena(space, kind, role, 0);
        ph_unlock(&ph_registry_lock);
    }
    return *place;
}

struct ph_arena *ph_fallback_arena(struct ph_space *space, enum ph_kind kind) {
    return ph_ensure_arena(&registry.fallback_arenas[ph_cache_index(space->number, kind)], space,
                           kind, &ph_thread_role);
}

static void add_cache(struct ph_thread *thread, struct ph_cache *cache, struct ph_arena *arena) {
    cache->arena = arena;
    ph_cache_start(cache, arena->space, thread);
    thread->caches[ph_cache_index(arena->space->number, arena->kind)] = cache;
}

static struct ph_thread *make_thread(void) {
    struct ph_arena *arena = make_arena(&ph_primary_space, PH_KIND_MANUAL, &ph_thread_role,
                                        sizeof(struct ph_thread) + ENTRY_BYTES);
    if (!arena)
        return NULL;
    struct ph_thread *thread = (void *)(arena + 1);
    add_cache(thread, &thread->cache, arena);
    thread->next = registry.all;
    return registry.all = thread;
}

bool ph_secondary_register(struct ph_space *space) {
    ph_lock(&ph_registry_lock);
    const size_t number = ph_secondary_count() + 1;
    if (number <= PH_MAX_SECONDARY_SPACES) {
        ph_lock_init(&space->purge_lock, PH_RANK_PURGE);
        ph_lock_init(&space->lock, PH_RANK_SPACE);
        space->backing = &ph_anonymous_backing;
        space->number = number;
        ph_secondary_spaces[number] = space;
        atomic_store_explicit(&ph_secondary_total, number, memory_order_release);
    }
    ph_unlock(&ph_registry_lock);
    return ph_is_secondary(space);
}

struct ph_space *ph_secondary_space_at(const void *address) {
    for (size_t number = 1; number <= ph_secondary_count(); number++)
        if (ph_look_up(ph_secondary_spaces[number], address, &(struct ph_lookup){0}))
            return ph_secondary_spaces[number];
    return NULL;
}

/* Leaves a thread's state to the next new thread, and until then its spans to any thread. */
static void abandon(struct ph_thread *thread) {
    ph_assert_held(&ph_registry_lock);
    for (size_t index = 0; index < PH_CACHE_INDEX_END; index++)
        if (thread->caches[index])
            set_abandoned(thread->caches[index]->arena, true);
    atomic_store_explicit(&thread->route, NULL, memory_order_release);
    thread->next_unused = registry.unused;
    registry.unused = thread;
}

void ph_thread_close_caches(void) {
    struct ph_thread *self = ph_self();
    for (size_t index = 0; index < PH_CACHE_INDEX_END; index++)
        if (self->caches[index])
            ph_cache_close(self->caches[index]);
    ph_region_close_caches();
}

static void detach(void *unused) {
    (void)unused;
    has_ended = true;
    if (!ph_is_attached())
        return;
    struct ph_thread *self = ph_self();
    ph_thread_close_caches();
    ph_other_caches = &no_other_caches;
    for (size_t kind = 0; kind < PH_KINDS_IN_TLS; kind++)
        ph_thread_caches[kind] = ph_fast_caches[kind] = ph_closed_cache;
    ph_lock(&ph_registry_lock);
    abandon(self);
    ph_unlock(&ph_registry_lock);
    ph_purge_if_due(&ph_primary_space, ph_coarse_now());
}

void ph_thread_forget_others(void) {
    registry.unused = NULL;
    for (struct ph_thread *thread = registry.all; thread; thread = thread->next)
        if (thread != ph_self())
            abandon(thread);
}

static void set_cache_of_kind(size_t kind, struct ph_cache *cache) {
    if (kind < PH_KINDS_IN_TLS) {
        ph_thread_caches[kind] = cache;
        ph_fast_caches[kind] = ph_unless_sampling(cache);
    } else {
        struct ph_other_caches *others = &ph_self()->other_caches;
        others->own[kind - PH_KINDS_IN_TLS] = cache;
        others->fast[kind - PH_KINDS_IN_TLS] = ph_unless_sampling(cache);
    }
}

/* Makes a new or abandoned cache the calling thread's. */
static void occupy(struct ph_cache *cache) {
    const enum ph_kind kind = cache->arena->kind;
    const bool is_secondary = ph_is_secondary(cache->space);
    set_abandoned(cache->arena, false);
    /* A cache that a fork took from its thread still has blocks. */
    if (ph_cache_use(cache) != PH_CACHE_CLOSED)
        ph_cache_close(cache);
    /* Under PHALLOC_GC, the manual kind's closed bins send malloc to ph_malloc_managed. */
    cache->opens_bins = ph_kinds[kind].is_managed || is_secondary || ph_options.gc == PH_GC_OFF;
    if (!is_secondary)
        set_cache_of_kind(kind, cache);
}

void ph_thread_configure(void) {
    if (ph_is_attached())
        occupy(ph_thread_cache);
}

void ph_thread_note_clock(void) {
    clockid_t clock;
    if (ph_is_attached() && pthread_getcpuclockid(pthread_self(), &clock) == 0)
        atomic_store_explicit(&ph_self()->cpu_clock, clock, memory_order_relaxed);
}

struct ph_thread *ph_thread_attach(void) {
    if (ph_is_attached() || has_ended)
        return ph_self();
    lock_registry();
    struct ph_thread *thread = registry.unused;
    if (thread)
        registry.unused = thread->next_unused;
    else if (registry.has_key)
        thread = make_thread();
    ph_unlock(&ph_registry_lock);
    if (!thread)
        return ph_self();
    thread->other_caches = no_other_caches;
    ph_other_caches = &thread->other_caches;
    occupy(&thread->cache);
    ph_thread_note_clock();
    /* The fast paths reach the caches of secondary spaces and regions with no further check. */
    for (size_t index = PH_KINDS; index < PH_CACHE_INDEX_END; index++)
        if (thread->caches[index])
            occupy(thread->caches[index]);
    ph_region_close_caches();
    thread->last_error[0] = '\0';
    /* This comes last, because pthread_setspecific may allocate. */
    if (pthread_setspecific(registry.key, &registry) != 0) {
        detach(NULL);
        has_ended = false;
    }
    return ph_self();
}

bool ph_thread_attach_to_free(void) {
    if (ph_is_attached())
        return true;
    /* Setting the key makes `detach` run, so frees after the thread's end never attach it. */
    if (frees_unattached == 0 && !has_ended && registry.has_key)
        pthread_setspecific(registry.key, &registry);
    if (frees_unattached < FREES_BEFORE_ATTACHING)
        frees_unattached++;
    return frees_unattached == FREES_BEFORE_ATTACHING && ph_thread_attach() != &ph_no_thread;
}

struct ph_cache *ph_thread_attach_cache(struct ph_space *space, enum ph_kind kind) {
    struct ph_thread *self = ph_is_attached() ? ph_self() : ph_thread_attach();
    const size_t index = ph_cache_index(space->number, kind);
    if (!self->caches[index] && ph_is_attached()) {
        ph_lock(&ph_registry_lock);
        struct ph_arena *arena =
            make_arena(space, kind, &ph_thread_role, sizeof(struct ph_cache) + ENTRY_BYTES);
        if (arena)
            add_cache(self, (void *)(arena + 1), arena);
        ph_unlock(&ph_registry_lock);
    }
    struct ph_cache *cache = self->caches[index];
    if (!cache)
        return NULL;
    if (ph_is_abandoned(cache->arena))
        occupy(cache);
    if (ph_is_secondary(space))
        self->last_secondary = cache;
    return cache;
}
