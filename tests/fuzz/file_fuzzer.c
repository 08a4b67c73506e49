/*
 * Spoils a heap's file as the input says, then opens and uses it. Every checksum passes here, so
 * that the damage reaches the code behind them. Any error is fine; a crash or a hang is not.
 */
#include "lib/gc/collector.h"
#include "lib/heap/heap.h"
#include "lib/os/stop/world.h"
#include "lib/persist/collect/collection.h"
#include "lib/persist/commit/commit.h"
#include "lib/persist/commit/process_roots.h"
#include "lib/persist/commit/schedule.h"
#include "lib/persist/heap/refresh.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/open.h"
#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/readers.h"
#include "lib/persist/pager/snapshots.h"
#include "lib/persist/pager/wal.h"
#include "tests/persist/support/files.h"

#include <string.h>

enum { MAX_PAGES = 256 };

static char path[PATH_MAX];
static off_t length;
static struct {
    off_t offset;
    char bytes[PH_PAGE];
} pages[MAX_PAGES];
static size_t page_count;
static struct ph_error error;

uint64_t ph_page_checksum(const void *bytes, ph_page_id page) {
    (void)bytes, (void)page;
    return 1;
}

uint64_t ph_page_copy_and_checksum(void *copy, const void *bytes, ph_page_id page) {
    return ph_page_checksum(memcpy(copy, bytes, PH_PAGE), page);
}

uint64_t ph_bytes_checksum(const void *bytes, size_t size, uint64_t seed) {
    (void)bytes, (void)size, (void)seed;
    return 1;
}

void ph_embed_checksum(void *bytes, uint64_t seed) {
    (void)seed;
    ((char *)bytes)[PH_PAGE - 1] = 1;
}

bool ph_embedded_checksum_matches(const void *bytes, uint64_t seed) {
    (void)seed;
    return ((const char *)bytes)[PH_PAGE - 1];
}

int __wrap_ph_file_sync(const struct ph_file *disk);
int __wrap_ph_file_sync(const struct ph_file *disk) {
    (void)disk;
    return 0;
}

/* libFuzzer's own threads never touch the heap. */
const char *ph_world_stop(struct ph_world *world, const struct ph_stop_method *method) {
    (void)world, (void)method;
    return NULL;
}

bool ph_world_resume(struct ph_world *world) {
    return world;
}

bool ph_find_process_roots(struct ph_commit_pause *pause, struct ph_bitset *held) {
    return pause && held;
}

bool ph_collector_is_started(void) {
    return false;
}

static struct ph_persistent *open_heap(struct ph_open_settings settings) {
    settings.retention.count = 2;
    settings.untracked = true;
    settings.budget = 64 * PH_MIB;
    return ph_persistent_open(path, &settings, false, &error);
}

static void add_blocks(struct ph_persistent *heap, const char *name) {
    const size_t sizes[] = {16, 3000, 20000, 5 * PH_MIB};
    for (size_t index = 0; index < COUNT(sizes); index++) {
        char *block = ph_heap_allocate_in(heap->space, sizes[index], 1, false);
        if (block) {
            *block = 1;
            ph_persistent_unlock_pager(
                heap, ph_persistent_lock_pager(heap) && ph_root_set(heap, name, block), &error);
        }
    }
    ph_commit_lock(heap);
    if (ph_commit(heap, PH_COMMIT_EXPLICIT, &error))
        ph_persistent_unlock_pager(
            heap,
            ph_persistent_lock_pager(heap) &&
                ph_snapshot_create(&heap->pager, name, heap->writer.settings.retention),
            &error);
    ph_commit_unlock(heap);
}

/* Collects in short steps, and leaves the collection unfinished if they run out. */
static void collect(struct ph_persistent *heap, size_t steps) {
    bool goes_on =
        ph_collection_begin(heap, (struct ph_collection_settings){.step_effort = 40000}, &error);
    for (; goes_on && steps && !heap->collection->is_complete; steps--)
        goes_on = ph_collection_step(heap, &error);
}

static void remove_file(void) {
    unlink(path);
}

static bool checkpoint(struct ph_persistent *heap) {
    ph_commit_lock(heap);
    const bool is_emptied = PH_WITH_HEAP_PAGER(heap, &error, ph_persistent_checkpoint(heap));
    ph_commit_unlock(heap);
    return is_emptied;
}

/* Makes a file with base pages, old versions, two WALs, and a collection under way. */
static void make_sample(void) {
    const char *directory = getenv("TMPDIR");
    (void)snprintf(path, sizeof path, "%s/phalloc-fuzz-%d", directory ? directory : "/tmp",
                   getpid());
    REQUIRE(atexit(remove_file) == 0);
    struct ph_persistent *heap = open_heap((struct ph_open_settings){0});
    REQUIRE(heap);
    add_blocks(heap, "first");
    add_blocks(heap, "second");
    REQUIRE(checkpoint(heap));
    add_blocks(heap, "third");
    /* A reader lets the WAL be sealed, but not copied. */
    struct ph_file_lock reader;
    REQUIRE(ph_file_lock_acquire(&heap->pager.file, ph_readers_lock(0), PH_FILE_LOCK_SHARED,
                                 &reader) == 0);
    REQUIRE(!checkpoint(heap) && ph_is_sealed(&heap->pager.header));
    ph_file_lock_release(&reader);
    heap->writer.has_untracked_child = true;
    collect(heap, 1);
    REQUIRE(ph_persistent_close(heap, true, &error));
    length = file_status(path).st_size;
    for (off_t offset = 0; offset < length; offset += PH_PAGE) {
        REQUIRE(page_count < MAX_PAGES);
        read_at(path, (size_t)offset, pages[page_count].bytes, PH_PAGE);
        pages[page_count].offset = offset;
        page_count += !ph_is_zero_page(pages[page_count].bytes);
    }
}

/* Four bytes make a change: a page, an offset that is mostly near its start, and a value. */
static void spoil(const uint8_t *data, size_t size) {
    const int file = open(path, O_WRONLY | O_TRUNC);
    REQUIRE(ftruncate(file, length) == 0);
    for (size_t index = 0; index < page_count; index++)
        REQUIRE(pwrite(file, pages[index].bytes, PH_PAGE, pages[index].offset) == PH_PAGE);
    for (; size >= 4; data += 4, size -= 4) {
        const off_t offset = data[1] + (data[2] < 128 ? 0 : data[2] % 16 * 256);
        REQUIRE(pwrite(file, data + 3, 1, pages[data[0] % page_count].offset + offset) == 1);
    }
    close(file);
}

static void read_heap(struct ph_open_settings settings) {
    settings.presence = PH_OPEN_EXISTING;
    settings.read_only = true;
    struct ph_persistent *heap = open_heap(settings);
    if (!heap)
        return;
    ph_persistent_refresh(heap, &(bool){false}, &error);
    ph_persistent_verify(heap, &error);
    ph_persistent_unlock_pager(heap,
                               ph_persistent_lock_pager(heap) && ph_history_load(&heap->pager) &&
                                   ph_history_exclusive_bytes(&heap->pager),
                               &error);
    ph_persistent_close(heap, false, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!page_count)
        make_sample();
    spoil(data, size);
    read_heap((struct ph_open_settings){.snapshot = size % 2 ? "first" : NULL});
    if (size % 4 == 3)
        ph_persistent_restore(path, "second", &error);
    struct ph_persistent *heap = open_heap((struct ph_open_settings){.presence = PH_OPEN_EXISTING});
    if (heap) {
        add_blocks(heap, "fourth");
        if (size % 3 == 0)
            collect(heap, 1000);
        ph_persistent_close(heap, true, &error);
    }
    return 0;
}
