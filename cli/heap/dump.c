/* phalloc heap dump */
#include "cli/heap/heap.h"

#include <ctype.h>
#include <err.h>
#include <inttypes.h>

enum {
    DEFAULT_BYTES = 256,
    WORD = sizeof(uint64_t),
    /* A path along a list can have millions of steps, so only this many are shown at each end. */
    END_STEPS = 8,
};

static const char *max_bytes;
static struct ph_tool_findings walk;

static uint64_t address_of(const char *which) {
    for (size_t index = 0; index < walk.progress->roots; index++)
        if (strcmp(walk.roots[index].root.name, which) == 0)
            return walk.roots[index].root.address;
    char *end;
    const uint64_t address = strtoull(which, &end, 16);
    if (*end || !starts_with(which, "0x"))
        errx(EXIT_FAILURE, "'%s' is neither a root nor an address such as 0x3c00010000",
             shown(which).text);
    return address;
}

static void print_word(size_t offset, const unsigned char *bytes, uint64_t value,
                       struct ph_tool_block target) {
    print("  +%-6zu %016" PRIx64 "  ", offset, value);
    for (size_t index = 0; index < WORD; index++)
        print("%c", bytes[index] < 0x80 && isprint(bytes[index]) ? bytes[index] : '.');
    if (target.is_unreached)
        print("  -> 0x%" PRIxPTR ", %zu bytes", walk.base + target.offset, target.size);
    print("\n");
}

/* Runs before the walk's first step, when the unreached blocks are the live ones. */
static json_t *show_words(size_t start, size_t size) {
    json_t *words = need(json_array());
    unsigned char page[PH_PAGE];
    for (size_t offset = start; offset < start + size; offset += WORD) {
        if (offset == start || offset % PH_PAGE == 0)
            must(ph_tool_read_page(offset, page));
        uint64_t value;
        memcpy(&value, page + offset % PH_PAGE, sizeof value);
        const struct ph_tool_block target = ph_tool_block_at(value & walk.address_mask);
        if (as_json)
            json_push(words, "{so so*}", "value", json_address(value), "points_to",
                      target.is_unreached ? json_address(walk.base + target.offset) : NULL);
        else
            print_word(offset - start, page + offset % PH_PAGE, value, target);
    }
    return words;
}

/* Steps are logged in the order of marking, to a file since they may not fit in memory. */
struct step {
    size_t block, from;
};
static FILE *steps;
static size_t step_count;

static void log_step(size_t block, size_t from) {
    if (fwrite(&(struct step){block, from}, sizeof(struct step), 1, steps) != 1)
        err(EXIT_FAILURE, "cannot write a temporary file");
    step_count++;
}

/* The blocks from the target back to the root: the first few, then a ring of the last few. */
struct path {
    size_t length;
    size_t offsets[2 * END_STEPS];
};

static size_t *step_of(struct path *path, size_t index) {
    return &path->offsets[index < END_STEPS ? index : END_STEPS + index % END_STEPS];
}

static struct path trace_back(size_t offset) {
    static struct step batch[4096];
    struct path path = {0};
    for (size_t end = step_count; end && offset;) {
        size_t count = ph_min(end, COUNT(batch));
        end -= count;
        if (fseek(steps, (long)(end * sizeof *batch), SEEK_SET) != 0 ||
            fread(batch, sizeof *batch, count, steps) != count)
            err(EXIT_FAILURE, "cannot read a temporary file");
        while (count--) {
            if (batch[count].block == offset) {
                *step_of(&path, path.length++) = offset;
                offset = batch[count].from;
            }
        }
    }
    return path;
}

/* Returns a path to a block, of length 0 if there is none, and stores the name of its root. */
static struct path find_path(size_t block, const char **root) {
    if (!(steps = tmpfile()))
        err(EXIT_FAILURE, "cannot make a temporary file");
    while (ph_tool_block_at(walk.base + block).is_unreached &&
           walk.progress->stage < PH_DISK_STAGE_COUNT) {
        show_marking_progress();
        must(ph_tool_walk_step(log_step));
    }
    hide_progress();
    struct path path = trace_back(block);
    for (uint64_t past_end = 0; path.length && past_end <= 1; past_end++) {
        for (size_t index = 0; index < walk.progress->roots; index++) {
            if (ph_tool_block_at(walk.roots[index].root.address - past_end).offset ==
                *step_of(&path, path.length - 1)) {
                *root = walk.roots[index].root.name;
                return path;
            }
        }
    }
    return (struct path){0};
}

static json_t *show_path(struct path path, const char *root) {
    json_t *list = need(json_array());
    if (!as_json && root)
        print("Path from the root %s, in %zu step%s:\n", shown(root).text, path.length,
              plural(path.length));
    for (size_t index = path.length; index-- > 0;) {
        const bool is_shown = index < END_STEPS || index + END_STEPS >= path.length;
        index = is_shown ? index : END_STEPS;
        const uintptr_t address = walk.base + *step_of(&path, index);
        json_t *step = is_shown ? json_address(address) : json_null();
        if (!as_json)
            print("  %s\n", is_shown ? json_string_value(step) : "...");
        json_array_append_new(list, step);
    }
    return list;
}

static int dump(char **operands) {
    const size_t limit =
        max_bytes ? (size_t)number_argument("bytes", max_bytes, 0, LONG_MAX) : DEFAULT_BYTES;
    must(ph_tool_open(operands[0], false));
    walk = start_walk();
    const uint64_t address = address_of(operands[1]);
    const struct ph_tool_block block = ph_tool_block_at(address);
    if (!block.is_unreached)
        errx(EXIT_FAILURE, "no block in use has the address 0x%" PRIx64, address);
    if (!as_json)
        print("Block 0x%" PRIxPTR ", %zu bytes\n", walk.base + block.offset, block.size);
    json_t *words = show_words(block.offset, ph_min(limit, block.size));
    const char *root = NULL;
    const struct path path = find_path(block.offset, &root);
    json_t *list = show_path(path, root);
    const bool is_unsure = !root && walk.progress->lost_pages;
    if (as_json)
        print_json(json_pack("{so so so so so so}", "address",
                             json_address(walk.base + block.offset), "size", json_count(block.size),
                             "words", words, "root", json_text(root), "path_length",
                             json_count(path.length), "path", list));
    else if (!root)
        print("No root leads to it%s.\n", is_unsure ? ", unless through a damaged page" : "");
    return root ? EXIT_SUCCESS : is_unsure ? EXIT_DAMAGED : EXIT_NO;
}

const struct command heap_dump = {
    .name = "dump",
    .summary = "Show a block, and a path to it from a root",
    .description = "BLOCK is a root's name, or any address in the block. The path need not be the "
                   "shortest, and has a pointer just past a block's end only if it must. The exit "
                   "status is 5 if there is none, and the block is garbage.",
    .example = "phalloc heap dump notes.heap notes\n"
               "phalloc heap dump --bytes 64 notes.heap 0x3cc040010a20",
    .flags =
        (const struct flag[]){{"bytes", 'c', "COUNT", "Show this many at most; the default is 256",
                               .value = &max_bytes},
                              SNAPSHOT_FLAG,
                              MARKING_FLAGS,
                              JSON_FLAG,
                              {0}},
    .operands = "FILE BLOCK",
    .min_operands = 2,
    .max_operands = 2,
    .run = dump,
};
