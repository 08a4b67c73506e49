/* Walks a heap from its roots, and reports what that finds. */
#include "cli/heap/heap.h"

#include <inttypes.h>

struct ph_tool_findings start_walk(void) {
    const size_t memory = memory_flag();
    must(ph_tool_walk_start(heap_flags.snapshot, memory, rule_flags(), NULL));
    return ph_tool_findings();
}

void show_marking_progress(void) {
    const struct ph_disk_progress *progress = ph_tool_findings().progress;
    show_progress("marking", progress->reached.bytes, progress->used.bytes);
}

void finish_walk(void) {
    while (ph_tool_findings().progress->stage != PH_DISK_STAGE_DONE) {
        show_marking_progress();
        must(ph_tool_walk_step(NULL));
    }
    hide_progress();
}

int findings_status(void) {
    const struct ph_disk_progress *progress = ph_tool_findings().progress;
    return progress->lost_pages || progress->salvaged_pages ? EXIT_DAMAGED : EXIT_SUCCESS;
}

/* Returns the free room in spans that are in use, which only their own class can fill. */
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

static void print_share(struct ph_block_total total, const char *name) {
    print("%12" PRIu64 " %12s  %s\n", total.blocks, BYTES(total.bytes), name);
}

static void print_roots(const struct ph_disk_progress *progress,
                        const struct ph_root_usage *roots) {
    print("\n%12s %12s  %s\n", "blocks", "bytes", "first reached from");
    for (size_t index = 0; index < progress->roots_apart; index++)
        print_share(roots[index].reached, shown(roots[index].root.name).text);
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
        const struct ph_class_usage *total = &progress->classes[nth_class(index)];
        if (!total->used.blocks)
            continue;
        if (nth_class(index))
            print("%12u", ph_classes[nth_class(index)].size);
        else
            print("%12s", "large");
        print(" %12" PRIu64 " %12s %12s %12s\n", total->used.blocks, BYTES(total->used.bytes),
              BYTES(total->unreached.bytes), BYTES(total->run_bytes - total->used.bytes));
    }
}

void print_findings(bool in_detail) {
    const struct ph_tool_findings found = ph_tool_findings();
    const struct ph_disk_progress *progress = found.progress;
    print_total("in use", progress->used);
    print_total("reachable", progress->reached);
    if (held_by(progress, PH_HELD_PAST_END).blocks)
        print(LABEL "%s of that is reachable only through pointers just past a block's end\n", "",
              BYTES(progress->held.bytes));
    print_total(progress->lost_pages ? "orphaned" : "garbage", progress->unreached);
    print(LABEL "%.1f%%: %s is unused among blocks in use\n", "fragmentation",
          100 * fragmentation(progress), BYTES(stranded_bytes(progress)));
    if (progress->outside_words)
        print(LABEL "%" PRIu64 " pointer%s outside the heap, it seems; the first is at 0x%" PRIx64
                    "\n",
              "dangling", progress->outside_words, plural(progress->outside_words),
              found.base + progress->first_outside);
    if (progress->salvaged_pages)
        print(LABEL "%" PRIu64 " damaged page%s had a good copy\n", "salvaged",
              progress->salvaged_pages, plural(progress->salvaged_pages));
    if (progress->lost_pages)
        print(LABEL "%" PRIu64 " page%s cannot be read; the first is at 0x%" PRIx64 "\n", "damaged",
              progress->lost_pages, plural(progress->lost_pages),
              found.base + progress->first_lost);
    if (in_detail) {
        print_roots(progress, found.roots);
        print_classes(progress);
    }
}

static json_t *json_roots(const struct ph_disk_progress *progress,
                          const struct ph_root_usage *roots) {
    json_t *list = need(json_array());
    for (size_t index = 0; index < progress->roots; index++)
        json_push(list, "{so so}", "name", json_text(roots[index].root.name), "reached",
                  index < progress->roots_apart ? json_total(roots[index].reached) : json_null());
    return list;
}

static json_t *json_classes(const struct ph_disk_progress *progress) {
    json_t *list = need(json_array());
    for (size_t index = 0; index < PH_CLASS_END; index++) {
        const size_t size_class = nth_class(index);
        const struct ph_class_usage *total = &progress->classes[size_class];
        if (total->used.blocks)
            json_push(list, "{so so so so}", "size",
                      size_class ? json_count(ph_classes[size_class].size) : json_null(), "used",
                      json_total(total->used), "unreached", json_total(total->unreached),
                      "unused_bytes", json_count(total->run_bytes - total->used.bytes));
    }
    return list;
}

static json_t *json_sighting(uintptr_t base, uint64_t count, uint64_t first) {
    return json_pack("{so so}", "count", json_count(count), "first",
                     count ? json_address(base + first) : json_null());
}

json_t *json_findings(void) {
    const struct ph_tool_findings found = ph_tool_findings();
    const struct ph_disk_progress *progress = found.progress;
    const struct {
        const char *name;
        json_t *value;
    } members[] = {
        {"used", json_total(progress->used)},
        {"reached", json_total(progress->reached)},
        {"unreached", json_total(progress->unreached)},
        {"unused_bytes", json_count(stranded_bytes(progress))},
        {"fragmentation", json_real(fragmentation(progress))},
        {"outside_words",
         json_sighting(found.base, progress->outside_words, progress->first_outside)},
        {"damaged_pages", json_sighting(found.base, progress->lost_pages, progress->first_lost)},
        {"salvaged_pages", json_count(progress->salvaged_pages)},
        {"read_bytes", json_count(progress->read_bytes)},
        {"roots", json_roots(progress, found.roots)},
        {"other_roots", json_total(progress->other_roots)},
        {"held", json_total(held_by(progress, PH_HELD_BY_PROGRAM))},
        {"past_end", json_total(held_by(progress, PH_HELD_PAST_END))},
        {"classes", json_classes(progress)},
    };
    json_t *object = need(json_object());
    for (size_t index = 0; index < COUNT(members); index++)
        json_object_set_new(object, members[index].name, need(members[index].value));
    return object;
}
