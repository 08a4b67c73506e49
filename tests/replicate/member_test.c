/* One member of a group on a simulated disk. The test stands in for its peer. */
#include "lib/persist/heap/label.h"
#include "tests/persist/support/collections.h"
#include "tests/persist/support/disk.h"

/* The heap has two lists. A root leads to the first, and only the peer to the second. */
enum { LISTS = 2, LINKS = 60, LINK_SIZE = 16 * 1024, PEER_SLICES = PH_GROUP_SLICES };

struct link {
    struct link *next;
    uintptr_t remote; /* each has a word of the remote set to itself */
};

static struct link *lists[LISTS];
static size_t moments, last_moment;

static uintptr_t peer_address(void) {
    return (uintptr_t)graph_base() + 1024 * PH_MIB;
}

static void build(uint64_t seed) {
    disk_reset(seed);
    phalloc_heap *heap = OPEN(.address = graph_base());
    for (size_t list = 0; list < LISTS; list++) {
        lists[list] = NULL;
        for (size_t index = 0; index < LINKS; index++) {
            struct link *link = memset(allocate(heap, LINK_SIZE), 0, LINK_SIZE);
            *link = (struct link){lists[list],
                                  peer_address() + (list * LINKS + index) * PH_REFERENCES_SPAN};
            lists[list] = link;
        }
    }
    allocate(heap, LINK_SIZE); /* the only garbage */
    succeeds(phalloc_root_set(heap, "list", lists[0]));
    succeeds(phalloc_close(heap));
    moments = disk.calls = 0;
}

static void die_at_last_moment(void) {
    if (++moments == last_moment) {
        disk_imagine_cut();
        disk.is_dead = true;
    }
}

static bool begin(phalloc_heap *heap, uint64_t token) {
    struct ph_collection_settings settings = FRUGAL;
    settings.peers = &(struct ph_peers){token, 1, {{peer_address(), PEER_SLICES}}};
    return ph_collection_begin(inside(heap), settings, &error);
}

static bool join(phalloc_heap *heap) {
    struct ph_view view = {&inside(heap)->pager, inside(heap), .error = &error};
    return PH_WITH_PAGER(&view,
                         ph_label_write(view.pager, (struct ph_label){.membership = {1, 0, 2}}));
}

/* Plays the peer. Whatever earlier runs have handed over is lost, so all must come again. */
static bool mark(struct ph_persistent *heap) {
    struct ph_disk_marker *marker = &heap->collection->marker;
    const uintptr_t second = (uintptr_t)lists[1];
    struct ph_references references[LISTS * LINKS + 1];
    size_t count;
    if (!ph_remote_set_mark(marker, (struct ph_references){second, 1}))
        return false;
    while (!marker->is_idle && marker->progress.stage < PH_DISK_STAGE_COUNT)
        if (!ph_collection_step(heap, &error))
            return false;
    if (!ph_remote_set_take(marker, references, COUNT(references), &count))
        return false;
    assert_int_equal(count, LISTS * LINKS);
    for (size_t index = 0; index < count; index++)
        REQUIRE(references[index].address == peer_address() + index * PH_REFERENCES_SPAN &&
                references[index].bits == 1);
    marker->awaits_peers = false;
    return true;
}

/* Returns whether it has resumed. */
static bool try_to_collect(void) {
    phalloc_heap *heap = phalloc_open(PATH, NULL);
    if (!heap)
        return false;
    const bool has_tried = join(heap) && begin(heap, 0);
    const bool is_resumed = has_tried && inside(heap)->collection->is_resumed;
    const bool is_done = has_tried && (is_resumed || begin(heap, ph_unique_number() | 1)) &&
                         mark(inside(heap)) && finish_collecting(heap);
    REQUIRE(is_done || disk.is_dead);
    (void)(is_done ? phalloc_close(heap) : phalloc_abandon(heap));
    return is_resumed;
}

FILE_TEST(a_member_loses_no_remote_reference_in_a_power_cut) {
    size_t resumed = 0;
    for (last_moment = 1;; last_moment += 1 + last_moment % 3) {
        build(last_moment);
        disk.watch = die_at_last_moment;
        try_to_collect();
        if (moments < last_moment)
            break;
        disk.watch = NULL;
        disk.is_dead = false;
        disk.is_off = true;
        disk_suffer_cut();
        resumed += try_to_collect();
        phalloc_heap *heap = OPEN();
        size_t live = 0;
        for (size_t list = 0; list < LISTS; list++)
            for (const struct link *link = lists[list]; link; link = link->next)
                live += phalloc_references(link) == 1;
        assert_int_equal(live, LISTS * LINKS);
        assert_failed(phalloc_heap_gc_begin(heap, NULL) < 0, EXDEV, "belongs to a group of 2");
        succeeds(phalloc_abandon(heap));
    }
    assert_true(resumed > 10);
}
