/* phalloc heap diff */
#include "cli/heap/heap.h"

#include <inttypes.h>

static const char *const change_names[PH_CHANGES] = {"added", "removed", "changed"};

static bool lists_blocks;
static struct ph_block_total totals[PH_CHANGES];
static json_t *blocks, *roots;

static void add_block(enum ph_change change, uintptr_t address, size_t size) {
    ph_total_add(&totals[change], 1, size);
    if (lists_blocks && as_json)
        json_push(blocks, "{ss so so}", "change", change_names[change], "address",
                  json_address(address), "size", json_count(size));
    else if (lists_blocks)
        print(LABEL "0x%" PRIxPTR ", %zu bytes\n", change_names[change], address, size);
}

/* Returns a root's address, or 0 if there is no such root. */
static uint64_t root_in(const struct ph_tool_roots *list, const char *name) {
    for (size_t index = 0; index < list->count; index++)
        if (strcmp(list->items[index].name, name) == 0)
            return list->items[index].address;
    return 0;
}

static void add_root(enum ph_change change, const char *name) {
    json_push(roots, "{ss so}", "change", change_names[change], "name", json_text(name));
    if (!as_json)
        print("root %-11s%s\n", change_names[change], shown(name).text);
}

static int diff(char **operands) {
    static struct ph_tool_roots old, new;
    must(ph_tool_open(operands[0], false));
    blocks = lists_blocks ? need(json_array()) : NULL;
    roots = need(json_array());
    must(ph_tool_roots(operands[1], &old) && ph_tool_roots(operands[2], &new) &&
         ph_tool_diff(operands[1], operands[2], add_block, lists_blocks ? NULL : show_progress));
    hide_progress();
    for (const struct ph_root *root = old.items; root < old.items + old.count; root++)
        if (root_in(&new, root->name) != root->address)
            add_root(root_in(&new, root->name) ? PH_CHANGED : PH_REMOVED, root->name);
    for (const struct ph_root *root = new.items; root < new.items + new.count; root++)
        if (!root_in(&old, root->name))
            add_root(PH_ADDED, root->name);
    const bool differs = json_array_size(roots) || totals[PH_ADDED].blocks ||
                         totals[PH_REMOVED].blocks || totals[PH_CHANGED].blocks;
    if (as_json)
        print_json(json_pack("{so so so so so*}", "added", json_total(totals[PH_ADDED]), "removed",
                             json_total(totals[PH_REMOVED]), "changed",
                             json_total(totals[PH_CHANGED]), "roots", roots, "blocks", blocks));
    for (enum ph_change change = 0; !as_json && change < PH_CHANGES; change++)
        print_total(change_names[change], totals[change]);
    return differs ? EXIT_NO : EXIT_SUCCESS;
}

const struct command heap_diff = {
    .name = "diff",
    .summary = "Compare a snapshot with another, or with the latest commit",
    .description =
        "Counts the blocks that were added, removed and changed, and names such roots. A "
        "block that was freed and given out again counts as changed. The exit status is 5 "
        "if there is any difference.",
    .example = "phalloc heap diff notes.heap before-import\n"
               "phalloc heap diff --blocks notes.heap 12 20",
    .flags =
        (const struct flag[]){
            {"blocks", 'b', .meaning = "List each block", .is_set = &lists_blocks}, JSON_FLAG, {0}},
    .operands = "FILE SNAPSHOT [SNAPSHOT]",
    .min_operands = 2,
    .max_operands = 3,
    .run = diff,
};
