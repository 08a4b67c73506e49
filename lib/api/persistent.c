/* Persistent heaps: opening, roots and commits; and the calls that they share with regions. */
#include "lib/api/persistent.h"

#include "lib/api/failure.h"
#include "lib/heap/binding.h"
#include "lib/heap/heap.h"
#include "lib/heap/region.h"
#include "lib/heap/sanitized.h"
#include "lib/persist/collect/collection.h"
#include "lib/persist/commit/commit.h"
#include "lib/persist/heap/placement.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/open.h"
#include "lib/persist/pager/wal.h"
#include "lib/persist/program.h"

#include <string.h>

/* A longer path loses its start, so that the cause always fits. */
enum { SHOWN_BYTES = 200 };

int ph_refuse(const char *path, int code, const char *clause) {
    struct ph_output text = {.descriptor = -1};
    if (path) {
        const size_t skipped = ph_excess(strlen(path), SHOWN_BYTES);
        ph_print(&text, "%s%s: ", skipped ? "..." : "", path + skipped);
    }
    ph_print(&text, "%s", clause);
    memcpy(ph_thread_attach()->last_error, text.buffer, PH_LAST_ERROR_SIZE - 1);
    return ph_fail(code);
}

int ph_fail_with(const char *path, const struct ph_error *error) {
    return ph_refuse(path, error->code, error->text.buffer);
}

const char *phalloc_last_error(void) {
    return ph_self()->last_error;
}

static const char *take_options(const phalloc_open_options *options,
                                struct ph_open_settings *settings) {
    const unsigned flags = options->flags;
    const bool read_only = flags & PHALLOC_OPEN_READ_ONLY || options->snapshot;
    const bool exists = read_only || flags & PHALLOC_OPEN_EXISTING;
    *settings = (struct ph_open_settings){
        .presence = exists                     ? PH_OPEN_EXISTING
                    : flags & PHALLOC_OPEN_NEW ? PH_OPEN_NEW
                                               : PH_OPEN_OR_CREATE,
        .read_only = read_only,
        .verifies = flags & PHALLOC_OPEN_VERIFY,
        .untracked = flags & PHALLOC_OPEN_UNTRACKED,
        .address = (uintptr_t)options->address,
        .snapshot = options->snapshot,
        .budget = options->memory_bytes,
        .lock_timeout = PH_WRITER_LOCK_TIMEOUT,
        .retention = {options->keep_snapshots ? options->keep_snapshots : PH_DEFAULT_KEPT,
                      ph_min(options->keep_seconds, UINT64_MAX / PH_SECOND) * PH_SECOND},
    };
    uint64_t unknown = flags & ~(2U * PHALLOC_OPEN_UNTRACKED - 1);
    for (size_t index = 0; index < sizeof options->reserved / sizeof *options->reserved; index++)
        unknown |= options->reserved[index];
    if (unknown)
        return PH_UNKNOWN_OPTIONS;
    return exists && flags & PHALLOC_OPEN_NEW ? "the options ask for a new file and an existing one"
                                              : NULL;
}

phalloc_heap *phalloc_open(const char *path, const phalloc_open_options *options) {
    struct ph_open_settings settings;
    struct ph_error error;
    const char *fault = take_options(options ? options : &(phalloc_open_options){0}, &settings);
    if (!path || fault) {
        ph_refuse(path, EINVAL, path ? fault : "the path is NULL");
        return NULL;
    }
    ph_sanitized_start();
    struct ph_persistent *heap = ph_persistent_open(path, &settings, false, &error);
    if (heap)
        ph_sanitized_attach(heap->space);
    else
        ph_fail_with(path, &error);
    return (phalloc_heap *)heap;
}

phalloc_heap *phalloc_persistent_heap(void) {
    if (ph_malloc_heap && ph_serves_malloc())
        return (phalloc_heap *)ph_malloc_heap;
    if (ph_malloc_heap)
        ph_refuse(NULL, ENOTSUP, "PHALLOC_PERSIST has no effect: " PH_MALLOC_IS_FOREIGN);
    else
        ph_refuse(NULL, ENOENT, "PHALLOC_PERSIST is not set, or its file could not be used");
    return NULL;
}

int phalloc_commit(phalloc_heap *heap) {
    struct ph_error error;
    if (!ph_is_open(heap))
        return ph_refuse_heap(heap);
    ph_commit_lock(ph_as_heap(heap));
    const bool committed = ph_commit(ph_as_heap(heap), PH_COMMIT_EXPLICIT, &error);
    ph_commit_unlock(ph_as_heap(heap));
    return ph_result(heap, committed, &error);
}

static int close_heap(struct ph_persistent *heap, bool commits) {
    struct ph_error error;
    char path[PATH_MAX];
    memcpy(path, heap->pager.file.path, sizeof path);
    if (ph_others_route_to(heap->space))
        return ph_refuse(path, EBUSY,
                         "another thread's malloc is routed to the heap, which stays open");
    if (ph_routed_space() == heap->space)
        ph_route_to(&ph_primary_space);
    ph_collection_lock(heap);
    ph_collection_stop(heap, commits);
    ph_collection_unlock(heap);
    ph_sanitized_detach(heap->space);
    return ph_persistent_close(heap, commits, &error) ? 0 : ph_fail_with(path, &error);
}

int phalloc_close(phalloc_heap *heap) {
    if (!ph_is_open(heap) || ph_as_heap(heap) == ph_malloc_heap)
        return phalloc_commit(heap);
    return close_heap(ph_as_heap(heap), true);
}

int phalloc_abandon(phalloc_heap *heap) {
    if (!ph_is_open(heap))
        return ph_refuse_heap(heap);
    if (ph_as_heap(heap) == ph_malloc_heap)
        return ph_refuse(NULL, EINVAL, "the heap of PHALLOC_PERSIST lasts as long as the process");
    return close_heap(ph_as_heap(heap), false);
}

int phalloc_verify(phalloc_heap *heap) {
    struct ph_error error;
    return ph_is_open(heap)
               ? ph_result(heap, ph_persistent_verify(ph_as_heap(heap), &error), &error)
               : ph_refuse_heap(heap);
}

static PH_COLD void *refuse_memory(const phalloc_heap *handle, size_t size) {
    if (ph_is_live_region(handle)) {
        ph_refuse(NULL, ENOMEM,
                  "the region cannot grow by so much: memory or PHALLOC_LIMIT is in the way");
        return NULL;
    }
    if (!ph_is_open(handle)) {
        ph_refuse_heap(handle);
        return NULL;
    }
    struct ph_persistent *heap = ph_as_heap(handle);
    struct ph_error error;
    if (heap->backing.read_only)
        ph_refuse(heap->pager.file.path, EROFS, "the heap is read-only");
    else if (!ph_placement_may_grow(heap, size, &error))
        ph_fail_with(heap->pager.file.path, &error);
    else
        ph_refuse(heap->pager.file.path, ENOMEM,
                  "the heap cannot grow by so much: memory, the disk, PHALLOC_LIMIT or another "
                  "mapping is in the way");
    return NULL;
}

static PH_NOINLINE void *allocate(phalloc_heap *heap, size_t size, size_t alignment, bool zeroed) {
    void *block = NULL;
    if (ph_is_live_region(heap))
        block = (ph_is_sanitized ? ph_sanitized_allocate_in_region
                                 : ph_region_allocate)(ph_as_region(heap), size, alignment, zeroed);
    else if (ph_is_open(heap) && !ph_as_heap(heap)->backing.read_only)
        block = (ph_is_sanitized ? ph_sanitized_allocate_in : ph_heap_allocate_in)(
            ph_as_heap(heap)->space, size, alignment, zeroed);
    return PH_LIKELY(block) ? block : refuse_memory(heap, size);
}

PH_INLINE void *allocate_cached(const phalloc_heap *heap, size_t size) {
    if (ph_names_region(heap))
        return ph_region_allocate_cached(ph_as_region(heap), size);
    return PH_LIKELY(heap) ? ph_secondary_allocate_cached(ph_as_heap(heap)->number, size) : NULL;
}

void *phalloc_heap_malloc(phalloc_heap *heap, size_t size) {
    void *block = allocate_cached(heap, size);
    return PH_LIKELY(block) ? block : allocate(heap, size, 1, false);
}

void *phalloc_heap_calloc(phalloc_heap *heap, size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        total = SIZE_MAX;
    void *block = allocate_cached(heap, total);
    return block ? memset(block, 0, total) : allocate(heap, total, 1, true);
}

void *phalloc_heap_aligned_alloc(phalloc_heap *heap, size_t alignment, size_t size) {
    if (alignment && !(alignment & (alignment - 1)))
        return allocate(heap, size, alignment, false);
    ph_refuse(NULL, EINVAL, "the alignment is not a power of two");
    return NULL;
}

static struct ph_space *space_of(const void *address) {
    return ph_heap_contains(address) ? &ph_primary_space : ph_secondary_space_at(address);
}

static struct ph_space *space_of_block(const void *block, const char *function) {
    struct ph_space *space = space_of(block);
    if (!space)
        ph_fatal("%s(%p): invalid pointer, not from phalloc", function, block);
    return space;
}

void phalloc_heap_free(void *block) {
    if (block && !ph_secondary_free_cached(block))
        (ph_is_sanitized ? ph_sanitized_free : ph_heap_free_in)(space_of_block(block, __func__),
                                                                block);
}

void *phalloc_heap_realloc(phalloc_heap *heap, void *block, size_t size) {
    if (!block)
        return phalloc_heap_malloc(heap, size);
    void *resized = (ph_is_sanitized ? ph_sanitized_reallocate : ph_heap_reallocate_in)(
        space_of_block(block, __func__), block, ph_max(size, 1));
    return resized ? resized : refuse_memory(heap, size);
}

phalloc_heap *phalloc_heap_of(const void *address) {
    const struct ph_region *region = ph_region_at(address);
    if (region)
        return ph_region_handle(region);
    const struct ph_space *space = space_of(address);
    return space && space->maps_file ? (phalloc_heap *)ph_persistent_of(space->backing) : NULL;
}

static phalloc_heap *routed_heap(void) {
    if (ph_routed_region())
        return ph_region_handle(ph_routed_region());
    const struct ph_space *space = ph_routed_space();
    return space->number ? (phalloc_heap *)ph_persistent_of(space->backing) : NULL;
}

static PH_COLD int refuse_route(const char *function) {
    struct ph_output text = {.descriptor = -1};
    ph_print(&text,
             "cannot route: this process's %s is not phalloc's, as after dlopen or beside another "
             "allocator; link or preload phalloc first, or use phalloc_heap_malloc",
             function);
    return ph_refuse(NULL, ENOTSUP, text.buffer);
}

int phalloc_route(phalloc_heap *heap, phalloc_heap **previous) {
    phalloc_heap *before = routed_heap();
    const bool is_region = ph_is_live_region(heap);
    if (heap && !is_region && !ph_is_open(heap))
        return ph_refuse_heap(heap);
    if (ph_is_open(heap) && ph_as_heap(heap)->backing.read_only)
        return ph_refuse(ph_as_heap(heap)->pager.file.path, EROFS, "the heap is read-only");
    const char *unserved = heap ? ph_foreign_allocation_function() : NULL;
    if (unserved)
        return refuse_route(unserved);
    if (is_region ? !ph_route_to_region(ph_as_region(heap))
                  : !ph_route_to(heap ? ph_as_heap(heap)->space : &ph_primary_space))
        return ph_refuse(NULL, ENOMEM, "this thread cannot have a cache");
    if (previous)
        *previous = before;
    return 0;
}

void *phalloc_root_get(phalloc_heap *handle, const char *name) {
    struct ph_persistent *heap = ph_as_heap(handle);
    struct ph_error error;
    void *address = NULL;
    if (!ph_is_open(handle))
        ph_refuse_heap(handle);
    else if (!PH_WITH_HEAP_PAGER(heap, &error, ph_root_get(heap, name, &address)))
        ph_result(handle, false, &error);
    else if (!address)
        ph_refuse(heap->pager.file.path, ENOENT, "no root has that name");
    return address;
}

int phalloc_root_set(phalloc_heap *handle, const char *name, void *block) {
    struct ph_persistent *heap = ph_as_heap(handle);
    struct ph_error error;
    if (!ph_is_open(handle))
        return ph_refuse_heap(handle);
    const bool is_set = PH_WITH_HEAP_PAGER(heap, &error, ph_root_set(heap, name, block));
    return ph_result(handle, is_set, &error);
}

long phalloc_roots(phalloc_heap *handle, phalloc_root *roots, size_t capacity) {
    struct ph_persistent *heap = ph_as_heap(handle);
    struct ph_error error;
    if (!ph_is_open(handle) || (capacity && !roots))
        return ph_refuse_heap(handle);
    size_t count = 0;
    bool listed = ph_persistent_lock_pager(heap) && ph_roots_count(heap, &count);
    for (size_t index = 0; listed && index < ph_min(count, capacity); index++) {
        struct ph_root root;
        listed = ph_root_at(heap, index, &root);
        _Static_assert(sizeof root.name == sizeof roots->name, "the header gives the limit");
        memcpy(roots[index].name, root.name, sizeof root.name);
        roots[index].block = (void *)root.address;
    }
    ph_persistent_unlock_pager(heap, listed, &error);
    return listed ? (long)count : ph_result(handle, false, &error);
}

int phalloc_heap_get_statistics(phalloc_heap *heap, phalloc_heap_statistics *statistics) {
    if (!statistics)
        return ph_refuse_null();
    if (ph_is_live_region(heap)) {
        *statistics = (phalloc_heap_statistics){.heap_bytes = ph_region_bytes(ph_as_region(heap))};
        return 0;
    }
    if (!ph_is_open(heap))
        return ph_refuse_heap(heap);
    struct ph_persistent *persistent = ph_as_heap(heap);
    const struct ph_session *session = &persistent->pager.session;
    struct ph_file_size size = {0};
    ph_commit_lock(persistent);
    if (ph_persistent_lock_pager(persistent))
        ph_file_get_size(&persistent->pager.file, &size);
    *statistics = (phalloc_heap_statistics){
        .address = (void *)ph_base(persistent->space),
        .heap_bytes = ph_slice_bytes(ph_slice_count(persistent->space)),
        .file_bytes = size.occupied,
        .log_bytes = ph_wal_bytes(&persistent->pager),
        .commits = persistent->writer.commits,
        .checkpoints = session->checkpoints,
        .spills = persistent->writer.spills,
        .written_bytes = session->written_bytes,
        .pause_nanoseconds = persistent->writer.pause_time,
        .is_tracked = persistent->writer.is_tracked,
    };
    ph_unlock(persistent->pager.lock);
    ph_commit_unlock(persistent);
    return 0;
}
