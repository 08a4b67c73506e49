/* Opens and closes a persistent heap. Opening reads the header and the log, and maps the rest. */
#include "lib/heap/guest.h"
#include "lib/os/clock.h"
#include "lib/persist/checkpoint.h"
#include "lib/persist/commit.h"
#include "lib/persist/heirs.h"
#include "lib/persist/history.h"
#include "lib/persist/roots.h"
#include "lib/persist/snapshots.h"
#include "lib/persist/stream.h"
#include "lib/persist/tables.h"

#define GIB (1024 * PH_MIB)
/* Below a heap lie its ledgers, and the lowest addresses are the program's. */
#define LOWEST_ADDRESS (4 * GIB)
/* A new heap is put at least this far from those that are open, if that can be done. */
#define ELBOW_ROOM (256 * GIB)

enum { MOST_GUESSES = 32 };

struct ph_persistent *ph_persistents;

static bool is_possible(uintptr_t address) {
    return address >= LOWEST_ADDRESS && address < ph_address_space_end() &&
           address % PH_CHUNK_SIZE == 0;
}

static bool is_vacant(uintptr_t address) {
    void *start = (void *)(address - 2 * PH_LEDGER_GAP);
    return ph_map_unreserved_at(start, 4 * PH_LEDGER_GAP) == PH_MAPPED &&
           ph_unmap(start, 4 * PH_LEDGER_GAP);
}

static bool is_crowded(uintptr_t address) {
    for (const struct ph_persistent *heap = ph_persistents; heap; heap = heap->next)
        if (heap->is_open && ph_base(heap->space) - address + ELBOW_ROOM < 2 * ELBOW_ROOM)
            return true;
    return false;
}

/*
 * In the eighth of the address space just under its middle, which the sanitizers, Go and the JVM
 * leave alone. Where addresses have six bytes the fifth is 0xc0 or more, so that no text in UTF-8
 * looks like a pointer to the collector.
 */
static uintptr_t guess_address(void) {
    const uintptr_t end = ph_address_space_end();
    const uintptr_t address = end / 8 * 3 + ph_round_down(ph_unique_number() % (end / 8), GIB);
    return end >> 47 ? address | UINT64_C(0xc0) << 32 : address;
}

static bool address_is_taken(struct ph_store *store, uintptr_t address) {
    return PH_FAIL(&store->trouble, EADDRINUSE,
                   "the heap's address, %p, is taken by another mapping", (void *)address);
}

static bool create(struct ph_store *store, const char *path, uintptr_t address) {
    if (address && !is_possible(address))
        return PH_FAIL(&store->trouble, EINVAL,
                       "a heap's address must be a multiple of 2 MiB, from 4 GiB up to %p",
                       (void *)ph_address_space_end());
    if (address && !is_vacant(address))
        return address_is_taken(store, address);
    for (int guesses = 1; !address; guesses++) {
        address = guess_address();
        if (guesses < MOST_GUESSES && (is_crowded(address) || !is_vacant(address)))
            address = 0;
    }
    return ph_store_create(store, path, address);
}

/* A writer that was killed keeps its lock until its helper processes have noticed. */
static bool open_patiently(struct ph_store *store, const char *path,
                           const struct ph_settings *settings) {
    for (const uint64_t start = ph_now(); !ph_store_open(store, path, !settings->read_only);) {
        if (store->trouble.error != EBUSY || ph_now() - start >= settings->patience)
            return false;
        ph_store_close(store);
        ph_sleep_for(PH_MILLISECOND);
    }
    return true;
}

/* Another process may create the file at the same moment. */
static bool open_store(struct ph_store *store, const char *path,
                       const struct ph_settings *settings) {
    if (settings->presence != PH_OPEN_NEW) {
        if (open_patiently(store, path, settings))
            return true;
        if (store->trouble.error != ENOENT || settings->presence == PH_OPEN_EXISTING)
            return false;
    }
    return (create(store, path, settings->address) ||
            (store->trouble.error == EEXIST && settings->presence != PH_OPEN_NEW)) &&
           ph_store_open(store, path, true);
}

int ph_persistent_map(struct ph_persistent *heap, uintptr_t base, size_t first, size_t *count,
                      bool replace) {
    const size_t wanted = *count;
    for (*count = 0; *count < wanted;) {
        const size_t index = first + *count;
        const struct ph_piece piece = ph_stream_piece(
            &heap->store.header, ph_page_in(PH_STREAM_DATA, index), wanted - *count);
        const int error =
            ph_disk_map(&heap->store.disk, piece.offset, (void *)(base + index * PH_PAGE),
                        piece.pages * PH_PAGE, replace);
        if (error)
            return error;
        *count += piece.pages;
    }
    return 0;
}

static bool map_image(struct ph_persistent *heap, size_t slots) {
    struct ph_store *store = &heap->store;
    const uintptr_t base = store->header.address;
    if (!is_possible(base) || ph_slot_bytes(slots) > ph_space_capacity())
        return PH_FAIL(&store->trouble, EADDRNOTAVAIL,
                       "the heap's address, %p, is outside this system's address space",
                       (void *)base);
    size_t count = ph_excess(slots, 1) * PH_UNIT_PAGES;
    int error = ph_persistent_map(heap, base, PH_UNIT_PAGES, &count, false);
    if (!error) {
        const enum ph_map_result result =
            ph_image_start(heap->space, &heap->image, base, (ph_slot)slots);
        error = result == PH_MAPPED ? 0 : result == PH_MAP_OCCUPIED ? EEXIST : ENOMEM;
    }
    if (error && count)
        ph_unmap((void *)(base + PH_UNIT), count * PH_PAGE);
    if (error)
        return error == EEXIST ? address_is_taken(store, base)
                               : ph_store_cannot(store, error, "map the file");
    heap->stored_groups = slots / PH_GROUP_SLOTS;
    return ph_bits_reserve(&heap->restored, heap->stored_groups) || ph_store_lacks_memory(store);
}

/* Makes private copies of the pages whose homes have another version. */
static bool lay_over(struct ph_persistent *heap, size_t slots) {
    struct ph_store *store = &heap->store;
    const uint64_t as_of = store->session.as_of;
    for (size_t index = PH_UNIT_PAGES;; index++) {
        if (as_of == PH_LATEST)
            index = ph_bits_next(&store->notes[PH_STREAM_DATA].logged, index);
        if (index >= slots * PH_UNIT_PAGES)
            return true;
        const ph_page page = ph_page_in(PH_STREAM_DATA, index);
        struct ph_version version = {PH_ABSENT, page};
        if (ph_history_differs(store, page) && !ph_store_locate(store, page, as_of, &version))
            return false;
        if (version.sum != PH_ABSENT && version.place != page &&
            !ph_store_fetch(store, page, version, ph_page_address(heap, index)))
            return false;
    }
}

/* What a run leaves in a heap without roots, no later run can find. */
static bool prepare_for_program(struct ph_persistent *heap) {
    const struct ph_root *first = ph_sheets_view(&heap->store, &heap->tables, 0);
    return first && (first->name[0] || ph_start_afresh(heap));
}

static bool verify(struct ph_persistent *heap) {
    size_t roots;
    return ph_store_verify(&heap->store) && ph_tables_restore_all(heap) &&
           ph_roots_count(heap, &roots);
}

static bool load(struct ph_persistent *heap, const char *path, const struct ph_settings *settings) {
    struct ph_store *store = &heap->store;
    if (!open_store(store, path, settings) || (!heap->number && !prepare_for_program(heap)))
        return false;
    struct ph_state state = store->session.state;
    if ((settings->snapshot && !ph_snapshot_select(store, settings->snapshot, &state)) ||
        !map_image(heap, state.slots) || (settings->verifies && !verify(heap)))
        return false;
    /* Recovery. If there is a reader, or no room on the disk, the log serves as well. */
    if (!settings->read_only && state.slots && !ph_checkpoint(store) && store->session.broken)
        return false;
    if (!lay_over(heap, state.slots))
        return false;
    if (settings->read_only && state.slots)
        ph_forbid_writes(ph_slot_address(heap->space, 1), ph_slot_bytes(state.slots - 1));
    size_t roots;
    return heap->number || (ph_tables_restore_all(heap) && ph_roots_count(heap, &roots));
}

const char *ph_persistent_refusal(struct ph_persistent *heap) {
    if (heap->image.read_only)
        return "the heap is read-only";
    if (atomic_load_explicit(&heap->is_past_bound, memory_order_relaxed) &&
        ph_disk_is_locked(&heap->store.disk, PH_LOCK_READERS))
        return "a reader or a forked child is using the file, and so the heap's changes, which "
               "have passed twice its memory budget, must stay in memory";
    return NULL;
}

static bool may_take(struct ph_image *image, size_t bytes) {
    struct ph_persistent *heap = ph_persistent_of(image);
    /* The kernel refuses no size of an unreserved mapping. */
    if (bytes >= GIB && bytes > ph_disk_capacity(&heap->store.disk))
        return false;
    const char *refusal = ph_persistent_refusal(heap);
    static atomic_bool has_warned;
    if (refusal && !heap->number && !atomic_exchange(&has_warned, true))
        ph_warn("PHALLOC_PERSIST: allocation fails: %s", refusal);
    return !refusal;
}

static struct ph_persistent *find_unused(bool is_programs, struct ph_trouble *trouble) {
    struct ph_persistent *heap = ph_persistents;
    while (heap && (heap->is_open || !heap->number))
        heap = heap->next;
    if (!heap && (heap = ph_map(ph_round_up(sizeof *heap, ph_page_size())))) {
        heap->space = is_programs ? &ph_ordinary_space : &heap->own_space;
        if (!is_programs && !ph_guest_enrol(heap->space)) {
            ph_unmap(heap, ph_round_up(sizeof *heap, ph_page_size()));
            (void)PH_FAIL(trouble, EMFILE, "a process can have only %d heaps open", PH_MOST_GUESTS);
            return NULL;
        }
        heap->number = heap->space->number;
        heap->next = ph_persistents;
        ph_persistents = heap;
    }
    if (heap && !heap->image.attic)
        heap->image.attic = ph_thread_spare_arena(heap->space, PH_KIND_ORDINARY);
    if (heap && heap->image.attic)
        return heap;
    (void)PH_FAIL(trouble, ENOMEM, "there is no memory for the heap's tables");
    return NULL;
}

/* With ph_images_lock alone. */
static void unload(struct ph_persistent *heap) {
    ph_lock(&ph_collector_lock);
    ph_lock_everything();
    if (heap->space->image)
        ph_image_end(heap->space);
    ph_tracker_close(&heap->tracker);
    ph_roll_close(&heap->life.roll);
    ph_store_close(&heap->store);
    ph_unlock_everything();
    ph_unlock(&ph_collector_lock);
    ph_sheets_forget(&heap->tables);
    ph_sheets_forget(&heap->counts);
    ph_bits_drop(&heap->restored);
    ph_bits_drop(&heap->pending);
    ph_bits_drop(&heap->chosen);
    ph_area_drop(&heap->staged.area);
    ph_area_drop(&heap->listed.area);
    heap->is_open = false;
}

static void reset(struct ph_persistent *heap, const struct ph_settings *settings) {
    heap->image = (struct ph_image){.restore_at = ph_tables_restore_at,
                                    .restore_more = ph_tables_restore_more,
                                    .may_take = may_take,
                                    .attic = heap->image.attic,
                                    .read_only = settings->read_only};
    heap->store.lock = NULL; /* while nobody else can use it */
    heap->tables.stream = PH_STREAM_TABLES;
    heap->counts.stream = PH_STREAM_COUNTS;
    heap->damage.error = 0;
    heap->next_group = heap->stored_groups = 0;
    heap->life = (struct ph_life){.settings = *settings};
    heap->is_past_bound = false;
}

struct ph_persistent *ph_persistent_open(const char *path, const struct ph_settings *settings,
                                         bool is_programs, struct ph_trouble *trouble) {
    ph_lock(&ph_images_lock);
    ph_hooks.forking = ph_heirs_fork;
    struct ph_persistent *heap = find_unused(is_programs, trouble);
    if (heap) {
        reset(heap, settings);
        heap->is_open = load(heap, path, settings);
        heap->store.lock = &heap->image.attic->lock;
    }
    if (heap && !heap->is_open) {
        *trouble = heap->store.trouble;
        unload(heap);
        heap = NULL;
    }
    ph_unlock(&ph_images_lock);
    return heap;
}

bool ph_persistent_close(struct ph_persistent *heap, bool commits, struct ph_trouble *trouble) {
    bool committed = true;
    ph_commit_lock(heap);
    if (commits && !heap->image.read_only)
        committed = ph_commit(heap, PH_COMMIT_ASKED, trouble);
    if (!heap->life.is_inherited)
        ph_commit_conclude(heap);
    ph_commit_unlock(heap);
    ph_lock(&ph_images_lock);
    unload(heap);
    ph_unlock(&ph_images_lock);
    return committed;
}

bool ph_persistent_verify(struct ph_persistent *heap, struct ph_trouble *trouble) {
    ph_commit_lock(heap);
    const bool sound = ph_store_leave(heap, ph_store_enter(heap) && verify(heap), trouble);
    ph_commit_unlock(heap);
    return sound;
}

bool ph_persistent_restore(const char *path, const char *which, struct ph_trouble *trouble) {
    static struct ph_store store;
    ph_lock(&ph_images_lock);
    const bool restored = ph_store_open(&store, path, true) && ph_snapshot_restore(&store, which);
    if (!restored)
        *trouble = store.trouble;
    else if (ph_checkpoint(&store))
        ph_checkpoint_trim_log(&store, 0);
    ph_store_close(&store);
    ph_unlock(&ph_images_lock);
    return restored;
}
