/*
 * Spoils a heap's file as the input says, then opens and uses it. Every checksum passes here, so
 * that the damage reaches the code behind them. Any error is fine; a crash or a hang is not.
 */
#include "lib/heap/heap.h"
#include "lib/os/world.h"
#include "lib/persist/checksum.h"
#include "lib/persist/collection.h"
#include "lib/persist/commit.h"
#include "lib/persist/history.h"
#include "lib/persist/log.h"
#include "lib/persist/roots.h"
#include "lib/persist/snapshots.h"
#include "lib/persist/upkeep.h"
#include "lib/persist/witness.h"
#include "tests/persist/support/files.h"

#include <string.h>

enum { MOST_PAGES = 256 };

static char path[PATH_MAX];
static off_t length;
static struct {
    off_t offset;
    char bytes[PH_PAGE];
} pages[MOST_PAGES];
static size_t page_count;
static struct ph_trouble trouble;

uint64_t ph_page_sum(const void *bytes, ph_page page) {
    (void)bytes, (void)page;
    return 1;
}

uint64_t ph_page_copy_and_sum(void *copy, const void *bytes, ph_page page) {
    return ph_page_sum(memcpy(copy, bytes, PH_PAGE), page);
}

void ph_seal(void *bytes, uint64_t seed) {
    (void)seed;
    ((char *)bytes)[PH_PAGE - 1] = 1;
}

bool ph_is_sealed(const void *bytes, uint64_t seed) {
    (void)seed;
    return ((const char *)bytes)[PH_PAGE - 1];
}

int __wrap_ph_disk_sync(const struct ph_disk *disk);
int __wrap_ph_disk_sync(const struct ph_disk *disk) {
    (void)disk;
    return 0;
}

/* libFuzzer's own threads never touch the heap. */
const char *ph_world_stop(struct ph_world *world) {
    (void)world;
    return NULL;
}

bool ph_world_is_held(const struct ph_world *world) {
    return world;
}

bool ph_world_resume(struct ph_world *world) {
    return world;
}

bool ph_witness(struct ph_stillness *stillness, struct ph_bits *held) {
    return stillness && held;
}

static struct ph_persistent *open_heap(struct ph_settings settings) {
    settings.retention.count = 2;
    settings.untracked = true;
    settings.budget = 64 * PH_MIB;
    return ph_persistent_open(path, &settings, false, &trouble);
}

static void add_blocks(struct ph_persistent *heap, const char *name) {
    const size_t sizes[] = {16, 3000, 20000, 5 * PH_MIB};
    for (size_t index = 0; index < COUNT(sizes); index++) {
        char *block = ph_heap_allocate_aligned_in(heap->space, sizes[index], 1);
        if (block) {
            *block = 1;
            ph_root_set(heap, name, block);
        }
    }
    if (ph_commit(heap, PH_COMMIT_ASKED, &trouble))
        ph_store_leave(heap,
                       ph_store_enter(heap) &&
                           ph_snapshot_keep(&heap->store, name, heap->life.settings.retention),
                       &trouble);
}

/* Its steps are short, and it is left unfinished if they run out. */
static void collect(struct ph_persistent *heap, size_t steps) {
    bool goes_on =
        ph_collection_begin(heap, (struct ph_collection_settings){.step_effort = 40000}, &trouble);
    for (; goes_on && steps && !heap->collection->is_complete; steps--)
        goes_on = ph_collection_step(heap, &trouble);
}

static void remove_file(void) {
    unlink(path);
}

/* It has pages at home, relics, a log, and a collection under way. */
static void make_sample(void) {
    const char *directory = getenv("TMPDIR");
    (void)snprintf(path, sizeof path, "%s/phalloc-fuzz-%d", directory ? directory : "/tmp",
                   getpid());
    REQUIRE(atexit(remove_file) == 0);
    struct ph_persistent *heap = open_heap((struct ph_settings){0});
    REQUIRE(heap);
    add_blocks(heap, "first");
    add_blocks(heap, "second");
    REQUIRE(ph_store_leave(heap, ph_store_enter(heap) && ph_upkeep_checkpoint(heap), &trouble));
    heap->life.has_unseen_child = true;
    add_blocks(heap, "third");
    collect(heap, 1);
    REQUIRE(ph_persistent_close(heap, true, &trouble));
    length = file_status(path).st_size;
    for (off_t offset = 0; offset < length; offset += PH_PAGE) {
        REQUIRE(page_count < MOST_PAGES);
        read_at(path, (size_t)offset, pages[page_count].bytes, PH_PAGE);
        pages[page_count].offset = offset;
        page_count += !ph_is_blank(pages[page_count].bytes);
    }
}

/* Four bytes make a change: a page, a place that is mostly near its start, and a value. */
static void spoil(const uint8_t *data, size_t size) {
    const int file = open(path, O_WRONLY | O_TRUNC);
    REQUIRE(ftruncate(file, length) == 0);
    for (size_t index = 0; index < page_count; index++)
        REQUIRE(pwrite(file, pages[index].bytes, PH_PAGE, pages[index].offset) == PH_PAGE);
    for (; size >= 4; data += 4, size -= 4) {
        const off_t place = data[1] + (data[2] < 128 ? 0 : data[2] % 16 * 256);
        REQUIRE(pwrite(file, data + 3, 1, pages[data[0] % page_count].offset + place) == 1);
    }
    close(file);
}

static void read_heap(struct ph_settings settings) {
    uint64_t bytes[4] = {0};
    settings.presence = PH_OPEN_EXISTING;
    settings.read_only = true;
    struct ph_persistent *heap = open_heap(settings);
    if (!heap)
        return;
    ph_persistent_verify(heap, &trouble);
    if (ph_history_index(&heap->store))
        ph_history_weigh(&heap->store, bytes, sizeof *bytes, COUNT(bytes));
    ph_persistent_close(heap, false, &trouble);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!page_count)
        make_sample();
    spoil(data, size);
    read_heap((struct ph_settings){.snapshot = size % 2 ? "first" : NULL});
    if (size % 4 == 3)
        ph_persistent_restore(path, "second", &trouble);
    struct ph_persistent *heap = open_heap((struct ph_settings){.presence = PH_OPEN_EXISTING});
    if (heap) {
        add_blocks(heap, "fourth");
        if (size % 3 == 0)
            collect(heap, 1000);
        ph_persistent_close(heap, true, &trouble);
    }
    return 0;
}
