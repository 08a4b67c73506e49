/* phalloc heap diff */
#include "cli/heap/heap.h"

#include <inttypes.h>
#include <string.h>

enum change { ADDED, REMOVED, CHANGED, CHANGES };
static const char *const change_names[CHANGES] = {"added", "removed", "changed"};

static bool lists_blocks;

static struct side {
    struct ph_view view;
    struct ph_group group;
    struct ph_buffer roots;
    char page[PH_PAGE];
} old, new;

static struct ph_block_total tallies[CHANGES];
static json_t *blocks, *roots;

/* If it does, both versions have been read. Blocks come in order, so one page is remembered. */
static bool page_differs(size_t index) {
    static size_t last;
    static bool differs;
    if (index == last)
        return differs;
    struct ph_pager *pager = old.view.pager;
    const ph_page_id page = ph_page_in(PH_STREAM_DATA, index);
    struct ph_page_version before, after;
    must(ph_pager_locate(pager, page, old.view.as_of, &before) &&
             ph_pager_locate(pager, page, new.view.as_of, &after),
         &pager->error);
    last = index;
    differs = before.checksum != after.checksum;
    must(!differs || ph_view_read(&old.view, page, old.page), &old.view.error);
    must(!differs || ph_view_read(&new.view, page, new.page), &new.view.error);
    return differs;
}

static bool block_differs(size_t from, size_t to) {
    for (size_t size; from < to; from += size) {
        const size_t offset = from % PH_PAGE;
        size = ph_min(to - from, PH_PAGE - offset);
        if (page_differs(from / PH_PAGE) && memcmp(old.page + offset, new.page + offset, size) != 0)
            return true;
    }
    return false;
}

static void note_blocks(enum change change, size_t slice, struct ph_slice_entry entry, size_t word,
                        uint64_t bits) {
    const size_t size = ph_entry_block_size(entry);
    const size_t start = ph_slice_bytes(slice) + (entry.use == PH_SLICE_LARGE ? entry.offset : 0);
    PH_FOR_EACH_BIT (bit, bits) {
        const size_t place = start + (word * PH_WORD_BITS + bit) * size;
        if (change == CHANGED && !block_differs(place, place + size))
            continue;
        ph_amount_add(&tallies[change], 1, size);
        if (lists_blocks && heap_flags.json)
            json_array_append_new(
                blocks,
                need(json_pack("{ss so so}", "change", change_names[change], "address",
                               json_address(old.view.base + place), "size", json_count(size))));
        else if (lists_blocks)
            print(LABEL "0x%" PRIxPTR ", %zu bytes\n", change_names[change], old.view.base + place,
                  size);
    }
}

static void compare_group(size_t group) {
    must(ph_view_group(&old.view, group, &old.group), &old.view.error);
    must(ph_view_group(&new.view, group, &new.group), &new.view.error);
    for (size_t index = 0; index < PH_GROUP_SLICES; index++) {
        const size_t slice = group * PH_GROUP_SLICES + index;
        const struct ph_slice_entry before = old.group.entries[index],
                                    after = new.group.entries[index];
        for (size_t word = 0; word < PH_SPAN_WORDS; word++) {
            const uint64_t was = old.group.live[index][word], is = new.group.live[index][word];
            const uint64_t both = ph_entries_agree(before, after) ? was & is : 0;
            note_blocks(REMOVED, slice, before, word, was & ~both);
            note_blocks(ADDED, slice, after, word, is & ~both);
            note_blocks(CHANGED, slice, after, word, both);
        }
    }
}

static const struct ph_root *roots_end(const struct side *side) {
    return (const struct ph_root *)((const char *)side->roots.area.data + side->roots.length);
}

/* 0 if it has no such root. */
static uint64_t root_in(const struct side *side, const char *name) {
    for (const struct ph_root *root = side->roots.area.data; root != roots_end(side); root++)
        if (strcmp(root->name, name) == 0)
            return root->address;
    return 0;
}

static void note_root(enum change change, const char *name) {
    json_array_append_new(
        roots, need(json_pack("{ss so}", "change", change_names[change], "name", json_text(name))));
    if (!heap_flags.json)
        print("root %-11s%s\n", change_names[change], shown(name).text);
}

static void compare_roots(void) {
    for (const struct ph_root *root = old.roots.area.data; root != roots_end(&old); root++)
        if (root_in(&new, root->name) != root->address)
            note_root(root_in(&new, root->name) ? CHANGED : REMOVED, root->name);
    for (const struct ph_root *root = new.roots.area.data; root != roots_end(&new); root++)
        if (!root_in(&old, root->name))
            note_root(ADDED, root->name);
}

static void start_side(struct side *side, struct ph_pager *pager, const char *snapshot) {
    must(ph_view_start(&side->view, pager, snapshot) && ph_view_roots(&side->view, &side->roots),
         &side->view.error);
}

static int diff(char **operands) {
    struct ph_pager *pager = open_heap(operands[0], false);
    start_side(&old, pager, operands[1]);
    start_side(&new, pager, operands[2]);
    blocks = lists_blocks ? need(json_array()) : NULL;
    roots = need(json_array());
    const size_t groups = ph_max(old.view.slices, new.view.slices) / PH_GROUP_SLICES;
    for (size_t group = 0; group < groups; group++) {
        if (!lists_blocks)
            show_progress("comparing", group, groups);
        compare_group(group);
    }
    hide_progress();
    compare_roots();
    const bool differs = json_array_size(roots) || tallies[ADDED].blocks ||
                         tallies[REMOVED].blocks || tallies[CHANGED].blocks;
    if (heap_flags.json)
        print_json(json_pack("{so so so so so*}", "added", json_amount(tallies[ADDED]), "removed",
                             json_amount(tallies[REMOVED]), "changed",
                             json_amount(tallies[CHANGED]), "roots", roots, "blocks", blocks));
    for (enum change change = ADDED; !heap_flags.json && change < CHANGES; change++)
        print_amount(change_names[change], tallies[change]);
    return differs ? EXIT_NO : EXIT_SUCCESS;
}

const struct command heap_diff_command = {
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
