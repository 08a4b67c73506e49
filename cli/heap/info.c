/* phalloc heap info */
#include "cli/heap/heap.h"
#include "lib/persist/collect/collection.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/snapshots.h"

#include <inttypes.h>

static bool walks;
static struct ph_buffer roots;

struct facts {
    const struct ph_pager *pager;
    struct ph_file_state state;
    struct ph_file_size size;
    bool has_writer, is_collecting;
};

static struct facts find_facts(struct ph_pager *pager) {
    struct facts facts = {.pager = pager,
                          .state = pager->session.state,
                          .has_writer = ph_file_is_locked(&pager->disk, PH_LOCK_WRITER)};
    struct ph_view view;
    struct ph_collection_status record;
    struct ph_mark_state_header head;
    must(ph_view_start(&view, pager, NULL) && ph_collection_read_saved(&view, &record, &head) &&
             ph_view_start(&view, pager, heap_flags.snapshot) && ph_view_roots(&view, &roots),
         &view.error);
    must(!heap_flags.snapshot || ph_snapshot_find(pager, heap_flags.snapshot, &facts.state),
         &pager->error);
    ph_file_get_size(&pager->disk, &facts.size);
    facts.is_collecting = head.pages;
    return facts;
}

static size_t root_count(void) {
    return roots.length / sizeof(struct ph_root);
}

static const struct ph_root *root_at(size_t index) {
    return (const struct ph_root *)roots.area.data + index;
}

static void print_facts(struct facts facts) {
    const struct ph_pager *pager = facts.pager;
    print(LABEL "%u\n", "format", pager->header.version);
    print(LABEL "0x%" PRIx64 ", %s long\n", "address", pager->header.address,
          BYTES(ph_slice_bytes(facts.state.slices)));
    print(LABEL "%s, with a log of %s\n", "on disk", BYTES(facts.size.occupied),
          BYTES(pager->session.wal_end * PH_PAGE));
    print(LABEL "%" PRIu64 ", at %s\n", "commit", facts.state.commit,
          time_text(facts.state.time).text);
    print(LABEL "%s\n", "writer", facts.has_writer ? "has it open" : "none");
    print(LABEL "%zu\n", "snapshots", ph_snapshot_count(pager));
    print(LABEL "%s\n", "collection", facts.is_collecting ? "under way" : "none");
    print(LABEL "%zu\n", "roots", root_count());
    for (size_t index = 0; index < root_count(); index++)
        print("  0x%" PRIx64 "  %s\n", root_at(index)->address, shown(root_at(index)->name).text);
}

static json_t *json_facts(struct facts facts, json_t *walk) {
    const struct ph_pager *pager = facts.pager;
    json_t *list = need(json_array());
    for (size_t index = 0; index < root_count(); index++)
        json_array_append_new(list,
                              need(json_pack("{so so}", "name", json_text(root_at(index)->name),
                                             "address", json_address(root_at(index)->address))));
    return json_pack(
        "{so so so so so so ss sb so sb so so*}", "format", json_count(pager->header.version),
        "address", json_address(pager->header.address), "heap_bytes",
        json_count(ph_slice_bytes(facts.state.slices)), "file_bytes",
        json_count(facts.size.occupied), "log_bytes", json_count(pager->session.wal_end * PH_PAGE),
        "commit", json_count(facts.state.commit), "time", time_text(facts.state.time).text,
        "has_writer", facts.has_writer, "snapshots", json_count(ph_snapshot_count(pager)),
        "is_collecting", facts.is_collecting, "roots", list, "walk", walk);
}

static int info(char **operands) {
    struct ph_pager *pager = open_heap(operands[0], false);
    const struct facts facts = find_facts(pager);
    struct ph_disk_marker *marker = walks ? start_tour(pager) : NULL;
    if (marker)
        finish_tour(marker);
    if (heap_flags.json) {
        print_json(json_facts(facts, marker ? json_findings(marker) : NULL));
    } else {
        print_facts(facts);
        if (marker)
            print_findings(marker, true);
    }
    return marker && (marker->progress.lost_pages || marker->progress.salvaged_pages)
               ? EXIT_DAMAGED
               : EXIT_SUCCESS;
}

const struct command heap_info_command = {
    .name = "info",
    .summary = "Describe a heap and its roots",
    .description =
        "With --walk it also follows every pointer from the roots, and reports bytes by "
        "root and by size class, garbage, fragmentation, and words that seem to point at "
        "code or ordinary memory, which dangle once the program has ended.",
    .example = "phalloc heap info --walk notes.heap",
    .flags = (const struct flag[]){{"walk", 'w', .meaning = "Walk the heap, and report statistics",
                                    .is_set = &walks},
                                   SNAPSHOT_FLAG,
                                   MEMORY_FLAG,
                                   PAST_END_FLAG,
                                   NO_PAST_END_FLAG,
                                   ALIGNED_FLAG,
                                   JSON_FLAG,
                                   {0}},
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .run = info,
};
