/* phalloc heap dump */
#include "cli/heap/heap.h"

#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <string.h>

enum {
    DEFAULT_BYTES = 256,
    WORD = sizeof(uint64_t),
    /* A list can be a path of millions. This many steps are shown at each end. */
    END_STEPS = 8,
};

static const char *most_bytes;

struct block {
    const struct ph_mark_entry *entry;
    size_t index, place, size;
};

/* The size is 0 if no run has the address. */
static struct block block_at(struct ph_disk_marker *marker, uint64_t address) {
    const size_t place = address - marker->view.base;
    if (place >= ph_slice_bytes(marker->view.slices) ||
        !ph_disk_entry(marker, place >> PH_SLICE_SHIFT)->words)
        return (struct block){0};
    const struct ph_mark_entry *entry = ph_disk_entry(marker, place >> PH_SLICE_SHIFT);
    const size_t index = ph_mark_entry_index(entry, place);
    return (struct block){entry, index, ph_mark_entry_offset(entry, index),
                          ph_disk_block_size(marker, entry)};
}

/* Until the tour takes a step, that is every block in use. */
static bool is_unreached(struct ph_disk_marker *marker, struct block block) {
    return block.size && ph_disk_unreached(marker, block.entry, block.index) & ph_bit(block.index);
}

static uint64_t address_of(const struct ph_disk_marker *marker, const char *which) {
    for (size_t index = 0; index < marker->progress.roots; index++)
        if (strcmp(ph_disk_root(marker, index)->root.name, which) == 0)
            return ph_disk_root(marker, index)->root.address;
    char *end;
    const uint64_t address = strtoull(which, &end, 16);
    if (*end || strncmp(which, "0x", 2) != 0)
        errx(EXIT_FAILURE, "'%s' is neither a root nor an address such as 0x3c00010000",
             shown(which).text);
    return address;
}

static void print_word(struct ph_disk_marker *marker, size_t offset, const unsigned char *bytes,
                       uint64_t value, struct block target) {
    print("  +%-6zu %016" PRIx64 "  ", offset, value);
    for (size_t index = 0; index < WORD; index++)
        print("%c", bytes[index] < 0x80 && isprint(bytes[index]) ? bytes[index] : '.');
    if (is_unreached(marker, target))
        print("  -> 0x%" PRIxPTR ", %zu bytes", marker->view.base + target.place, target.size);
    print("\n");
}

static json_t *show_words(struct ph_disk_marker *marker, struct block block, size_t size) {
    json_t *words = need(json_array());
    unsigned char page[PH_PAGE];
    for (size_t offset = 0; offset < size; offset += WORD) {
        const size_t place = block.place + offset;
        if (!offset || place % PH_PAGE == 0)
            must(ph_view_read(&marker->view, ph_page_in(PH_STREAM_DATA, place / PH_PAGE), page),
                 &marker->view.error);
        uint64_t value;
        memcpy(&value, page + place % PH_PAGE, sizeof value);
        const struct block target = block_at(marker, value & marker->filter.address_mask);
        if (!heap_flags.json) {
            print_word(marker, offset, page + place % PH_PAGE, value, target);
            continue;
        }
        json_t *points_to =
            is_unreached(marker, target) ? json_address(marker->view.base + target.place) : NULL;
        json_array_append_new(words, need(json_pack("{so so*}", "value", json_address(value),
                                                    "points_to", points_to)));
    }
    return words;
}

/* Each block comes after the one that led to it. They go to a file, as they may not fit in memory.
 */
struct step {
    size_t block, from;
};
static FILE *steps;
static size_t step_count;

static void note_step(size_t block, size_t from) {
    if (fwrite(&(struct step){block, from}, sizeof(struct step), 1, steps) != 1)
        err(EXIT_FAILURE, "cannot write a temporary file");
    step_count++;
}

/* From the block back to the root: the first steps, then a ring of the last. */
struct path {
    size_t length;
    size_t places[2 * END_STEPS];
};

static size_t *step_of(struct path *path, size_t index) {
    return &path->places[index < END_STEPS ? index : END_STEPS + index % END_STEPS];
}

static struct path trace_back(size_t place) {
    static struct step batch[4096];
    struct path path = {0};
    for (size_t end = step_count; end && place;) {
        size_t count = ph_min(end, COUNT(batch));
        end -= count;
        if (fseek(steps, (long)(end * sizeof *batch), SEEK_SET) != 0 ||
            fread(batch, sizeof *batch, count, steps) != count)
            err(EXIT_FAILURE, "cannot read a temporary file");
        while (count--) {
            if (batch[count].block == place) {
                *step_of(&path, path.length++) = place;
                place = batch[count].from;
            }
        }
    }
    return path;
}

/* Its length is 0 if there is none. `root` gets the one that it starts from. */
static struct path find_path(struct ph_disk_marker *marker, struct block block, const char **root) {
    if (!(steps = tmpfile()))
        err(EXIT_FAILURE, "cannot make a temporary file");
    marker->observe = note_step;
    while (is_unreached(marker, block) && marker->progress.stage < PH_DISK_STAGE_COUNT) {
        show_tour_progress(marker);
        must(ph_disk_marker_step(marker, PH_DEFAULT_STEP_EFFORT), &marker->view.error);
    }
    hide_progress();
    struct path path = trace_back(block.place);
    for (uint64_t past_end = 0; path.length && past_end <= 1; past_end++)
        for (size_t index = 0; !*root && index < marker->progress.roots; index++)
            if (block_at(marker, ph_disk_root(marker, index)->root.address - past_end).place ==
                *step_of(&path, path.length - 1))
                *root = ph_disk_root(marker, index)->root.name;
    return path;
}

static json_t *show_path(const struct ph_disk_marker *marker, struct path path, const char *root) {
    json_t *list = need(json_array());
    if (!heap_flags.json && root)
        print("Path from the root %s, in %zu step%s:\n", shown(root).text, path.length,
              plural(path.length));
    for (size_t index = path.length; index-- > 0;) {
        const bool is_shown = index < END_STEPS || index + END_STEPS >= path.length;
        index = is_shown ? index : END_STEPS;
        const uintptr_t address = marker->view.base + *step_of(&path, index);
        json_array_append_new(list, is_shown ? json_address(address) : json_null());
        if (!heap_flags.json)
            print("  %s\n", is_shown
                                ? json_string_value(json_array_get(list, json_array_size(list) - 1))
                                : "...");
    }
    return list;
}

static int dump(char **operands) {
    const size_t most =
        most_bytes ? (size_t)number_argument("bytes", most_bytes, 0, LONG_MAX) : DEFAULT_BYTES;
    struct ph_disk_marker *marker = start_tour(open_heap(operands[0], false));
    const uint64_t address = address_of(marker, operands[1]);
    const struct block block = block_at(marker, address);
    if (!is_unreached(marker, block))
        errx(EXIT_FAILURE, "no block in use has the address 0x%" PRIx64, address);
    if (!heap_flags.json)
        print("Block 0x%" PRIxPTR ", %zu bytes\n", marker->view.base + block.place, block.size);
    json_t *words = show_words(marker, block, ph_min(most, block.size));
    const char *root = NULL;
    struct path path = find_path(marker, block, &root);
    path.length = root ? path.length : 0;
    json_t *list = show_path(marker, path, root);
    const bool is_unsure = !root && marker->progress.lost_pages;
    if (heap_flags.json)
        print_json(json_pack("{so so so so so so}", "address",
                             json_address(marker->view.base + block.place), "size",
                             json_count(block.size), "words", words, "root", json_text(root),
                             "path_length", json_count(path.length), "path", list));
    else if (!root)
        print("No root leads to it%s.\n", is_unsure ? ", unless through a damaged page" : "");
    return root ? EXIT_SUCCESS : is_unsure ? EXIT_DAMAGED : EXIT_NO;
}

const struct command heap_dump_command = {
    .name = "dump",
    .summary = "Show a block, and a path to it from a root",
    .description = "BLOCK is a root's name, or any address in the block. The path need not be the "
                   "shortest, and has a pointer just past a block's end only if it must. The exit "
                   "status is 5 if there is none, and the block is garbage.",
    .example = "phalloc heap dump notes.heap notes\n"
               "phalloc heap dump --bytes 64 notes.heap 0x3cc040010a20",
    .flags =
        (const struct flag[]){{"bytes", 'c', "COUNT", "Show this many at most; the default is 256",
                               .value = &most_bytes},
                              SNAPSHOT_FLAG,
                              MEMORY_FLAG,
                              PAST_END_FLAG,
                              NO_PAST_END_FLAG,
                              ALIGNED_FLAG,
                              JSON_FLAG,
                              {0}},
    .operands = "FILE BLOCK",
    .min_operands = 2,
    .max_operands = 2,
    .run = dump,
};
