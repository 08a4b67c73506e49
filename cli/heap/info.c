/* phalloc heap info */
#include "cli/heap/heap.h"

#include <inttypes.h>

static bool walks;
static struct ph_tool_info facts;
static struct ph_tool_roots roots;

static void print_facts(void) {
    print(LABEL "%u\n", "format", facts.version);
    print(LABEL "0x%" PRIx64 ", %s long\n", "address", facts.address, BYTES(facts.heap_bytes));
    print(LABEL "%s, with a log of %s\n", "on disk", BYTES(facts.file_bytes),
          BYTES(facts.wal_bytes));
    print(LABEL "%" PRIu64 ", at %s\n", "commit", facts.state.commit,
          time_text(facts.state.time).text);
    if (facts.received_commit)
        print(LABEL "commit %" PRIu64 " of another file\n", "last received", facts.received_commit);
    if (facts.membership.group)
        print(LABEL "%016" PRIx64 ", of %" PRIu64 " heaps\n", "group", facts.membership.group,
              facts.membership.members);
    print(LABEL "%s\n", "writer", facts.has_writer ? "has it open" : "none");
    print(LABEL "%" PRIu64 "\n", "snapshots", facts.snapshots);
    print(LABEL "%s\n", "collection", facts.is_collecting ? "under way" : "none");
    print(LABEL "%zu\n", "roots", roots.count);
    for (const struct ph_root *root = roots.items; root < roots.items + roots.count; root++)
        print("  0x%" PRIx64 "  %s\n", root->address, shown(root->name).text);
    if (walks)
        print_findings(true);
}

static json_t *json_facts(void) {
    json_t *list = need(json_array());
    for (const struct ph_root *root = roots.items; root < roots.items + roots.count; root++)
        json_push(list, "{so so}", "name", json_text(root->name), "address",
                  json_address(root->address));
    return json_pack(
        "{so so so so so so ss so so sb so sb so so*}", "format", json_count(facts.version),
        "address", json_address(facts.address), "heap_bytes", json_count(facts.heap_bytes),
        "file_bytes", json_count(facts.file_bytes), "log_bytes", json_count(facts.wal_bytes),
        "commit", json_count(facts.state.commit), "time", time_text(facts.state.time).text,
        "received_commit", facts.received_commit ? json_count(facts.received_commit) : json_null(),
        "group", json_group(facts.membership), "has_writer", facts.has_writer, "snapshots",
        json_count(facts.snapshots), "is_collecting", facts.is_collecting, "roots", list, "walk",
        walks ? json_findings() : NULL);
}

static int info(char **operands) {
    must(ph_tool_open(operands[0], false));
    must(ph_tool_describe(heap_flags.snapshot, &facts) &&
         ph_tool_roots(heap_flags.snapshot, &roots));
    if (walks) {
        start_walk();
        finish_walk();
    }
    if (as_json)
        print_json(json_facts());
    else
        print_facts();
    return walks ? findings_status() : EXIT_SUCCESS;
}

const struct command heap_info = {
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
                                   MARKING_FLAGS,
                                   JSON_FLAG,
                                   {0}},
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .run = info,
};
