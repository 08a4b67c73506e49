/* Walks a heap from its roots, and reports what that finds. */
#include "cli/heap/heap.h"

#include <inttypes.h>

struct ph_disk_marker *start_tour(struct ph_pager *pager) {
    static struct ph_disk_marker marker;
    const struct ph_disk_marker_settings settings = {.memory_bytes = memory_flag(),
                                                     .rules = rule_flags()};
    must(ph_view_start(&marker.view, pager, heap_flags.snapshot) &&
             ph_disk_marker_start(&marker, settings),
         &marker.view.error);
    return &marker;
}

void show_tour_progress(const struct ph_disk_marker *marker) {
    show_progress("marking", marker->progress.reached.bytes, marker->progress.used.bytes);
}

void finish_tour(struct ph_disk_marker *marker) {
    while (!ph_disk_marker_is_done(marker)) {
        show_tour_progress(marker);
        must(ph_disk_marker_step(marker, PH_DEFAULT_STEP_EFFORT), &marker->view.error);
    }
    hide_progress();
}

/* The room in spans that have blocks, which only their own class can use. */
static uint64_t stranded_bytes(const struct ph_disk_progress *progress) {
    uint64_t bytes = 0;
    for (size_t size_class = 0; size_class < PH_CLASS_END; size_class++)
        bytes += progress->classes[size_class].run_bytes;
    return bytes - progress->used.bytes;
}

static double fragmentation(const struct ph_disk_progress *progress) {
    const double stranded = (double)stranded_bytes(progress);
    return stranded > 0 ? stranded / (stranded + (double)progress->used.bytes) : 0;
}

static struct ph_block_total held_by(const struct ph_disk_progress *progress,
                                     enum ph_held_by holder) {
    return progress->held_by == holder ? progress->held : (struct ph_block_total){0};
}

static void print_share(struct ph_block_total tally, const char *name) {
    print("%12" PRIu64 " %12s  %s\n", tally.blocks, BYTES(tally.bytes), name);
}

static void print_roots(const struct ph_disk_marker *marker) {
    const struct ph_disk_progress *progress = &marker->progress;
    print("\n%12s %12s  %s\n", "blocks", "bytes", "first reached from");
    for (size_t index = 0; index < progress->roots_apart; index++)
        print_share(ph_disk_root(marker, index)->reached,
                    shown(ph_disk_root(marker, index)->root.name).text);
    if (progress->roots_apart < progress->roots)
        print_share(progress->other_roots, "(the other roots)");
    if (progress->held_by == PH_HELD_BY_PROGRAM)
        print_share(progress->held, "(the program's memory)");
    else if (progress->held.blocks)
        print_share(progress->held, "(pointers just past a block's end)");
}

/* Large blocks, which are class 0, come last. */
static size_t nth_class(size_t index) {
    return (index + 1) % PH_CLASS_END;
}

static void print_classes(const struct ph_disk_progress *progress) {
    print("\n%12s %12s %12s %12s %12s\n", "size", "blocks", "bytes", "unreached", "unused");
    for (size_t index = 0; index < PH_CLASS_END; index++) {
        const struct ph_class_usage *tally = &progress->classes[nth_class(index)];
        if (!tally->used.blocks)
            continue;
        if (nth_class(index))
            print("%12u", ph_classes[nth_class(index)].size);
        else
            print("%12s", "large");
        print(" %12" PRIu64 " %12s %12s %12s\n", tally->used.blocks, BYTES(tally->used.bytes),
              BYTES(tally->unreached.bytes), BYTES(tally->run_bytes - tally->used.bytes));
    }
}

void print_findings(const struct ph_disk_marker *marker, bool in_detail) {
    const struct ph_disk_progress *progress = &marker->progress;
    print_amount("in use", progress->used);
    print_amount("reachable", progress->reached);
    if (held_by(progress, PH_HELD_PAST_END).blocks)
        print(LABEL "%s of that is reachable only through pointers just past a block's end\n", "",
              BYTES(progress->held.bytes));
    print_amount(progress->lost_pages ? "orphaned" : "garbage", progress->unreached);
    print(LABEL "%.1f%%: %s is unused among blocks in use\n", "fragmentation",
          100 * fragmentation(progress), BYTES(stranded_bytes(progress)));
    if (progress->outside_words)
        print(LABEL "%" PRIu64 " pointer%s outside the heap, it seems; the first is at 0x%" PRIx64
                    "\n",
              "dangling", progress->outside_words, plural(progress->outside_words),
              marker->view.base + progress->first_outside);
    if (progress->salvaged_pages)
        print(LABEL "%" PRIu64 " damaged page%s had a good copy\n", "salvaged",
              progress->salvaged_pages, plural(progress->salvaged_pages));
    if (progress->lost_pages)
        print(LABEL "%" PRIu64 " page%s cannot be read; the first is at 0x%" PRIx64 "\n", "damaged",
              progress->lost_pages, plural(progress->lost_pages),
              marker->view.base + progress->first_lost);
    if (in_detail) {
        print_roots(marker);
        print_classes(progress);
    }
}

static json_t *json_roots(const struct ph_disk_marker *marker) {
    json_t *list = need(json_array());
    for (size_t index = 0; index < marker->progress.roots; index++) {
        const struct ph_root_usage *tally = ph_disk_root(marker, index);
        json_array_append_new(
            list, need(json_pack("{so so}", "name", json_text(tally->root.name), "reached",
                                 index < marker->progress.roots_apart ? json_amount(tally->reached)
                                                                      : json_null())));
    }
    return list;
}

static json_t *json_classes(const struct ph_disk_progress *progress) {
    json_t *list = need(json_array());
    for (size_t index = 0; index < PH_CLASS_END; index++) {
        const size_t size_class = nth_class(index);
        const struct ph_class_usage *tally = &progress->classes[size_class];
        if (tally->used.blocks)
            json_array_append_new(
                list,
                need(json_pack("{so so so so}", "size",
                               size_class ? json_count(ph_classes[size_class].size) : json_null(),
                               "used", json_amount(tally->used), "unreached",
                               json_amount(tally->unreached), "unused_bytes",
                               json_count(tally->run_bytes - tally->used.bytes))));
    }
    return list;
}

static json_t *json_sighting(const struct ph_disk_marker *marker, uint64_t count, uint64_t first) {
    return json_pack("{so so}", "count", json_count(count), "first",
                     count ? json_address(marker->view.base + first) : json_null());
}

json_t *json_findings(const struct ph_disk_marker *marker) {
    const struct ph_disk_progress *progress = &marker->progress;
    const struct {
        const char *name;
        json_t *value;
    } members[] = {
        {"used", json_amount(progress->used)},
        {"reached", json_amount(progress->reached)},
        {"unreached", json_amount(progress->unreached)},
        {"unused_bytes", json_count(stranded_bytes(progress))},
        {"fragmentation", json_real(fragmentation(progress))},
        {"outside_words", json_sighting(marker, progress->outside_words, progress->first_outside)},
        {"damaged_pages", json_sighting(marker, progress->lost_pages, progress->first_lost)},
        {"salvaged_pages", json_count(progress->salvaged_pages)},
        {"read_bytes", json_count(progress->read_bytes)},
        {"roots", json_roots(marker)},
        {"other_roots", json_amount(progress->other_roots)},
        {"held", json_amount(held_by(progress, PH_HELD_BY_PROGRAM))},
        {"past_end", json_amount(held_by(progress, PH_HELD_PAST_END))},
        {"classes", json_classes(progress)},
    };
    json_t *object = need(json_object());
    for (size_t index = 0; index < COUNT(members); index++)
        json_object_set_new(object, members[index].name, need(members[index].value));
    return object;
}
