/* Every width of the pointer filter against a loop that tries each byte offset. */
#include "lib/os/vm/pointer_filter.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#include <stdlib.h>

enum { MAX_BYTES = 2000 };

static const uintptr_t base = UINT64_C(0x41c7f0000000);

struct found {
    size_t offsets[2 * MAX_BYTES];
    size_t count;
};

static void take(void *context, const size_t *offsets, size_t count) {
    struct found *found = context;
    assert_in_range(count, 1, PH_FILTER_BATCH);
    memcpy(found->offsets + found->count, offsets, count * sizeof *offsets);
    found->count += count;
}

static int compare(const void *a, const void *b) {
    return memcmp(a, b, sizeof(size_t));
}

static void sort_without_repeats(struct found *found) {
    qsort(found->offsets, found->count, sizeof(size_t), compare);
    size_t kept = 0;
    for (size_t index = 0; index < found->count; index++)
        if (!kept || found->offsets[index] != found->offsets[kept - 1])
            found->offsets[kept++] = found->offsets[index];
    found->count = kept;
}

static void expect(struct found *expected, const struct ph_pointer_filter *filter,
                   uintptr_t value) {
    const size_t offset = (value & filter->address_mask) - base;
    if (offset < filter->extent)
        expected->offsets[expected->count++] = offset;
}

/* Returns memory at the end of a page that is followed by one that cannot be read. */
static char *guarded_end(void) {
    const size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages, page, PROT_READ | PROT_WRITE), 0);
    return pages + page;
}

/* Noise, with pointers of which some are tagged, some mangled and some just out of range. */
static void fill(struct choices *choices, char *bytes, size_t size, size_t extent,
                 struct ph_mangling mangling) {
    for (size_t index = 0; index < size; index++)
        bytes[index] = (char)choose(choices, 256);
    for (size_t left = size < 8 ? 0 : choose(choices, size / 4); left; left--) {
        const size_t edges[] = {(size_t)-1, 0, extent - 1, extent, choose(choices, extent)};
        const uintptr_t value = (base + edges[choose(choices, 5)]) | choose(choices, 65536) << 48;
        const uintptr_t word = one_in(choices, 4) ? ph_mangle(mangling, value) : value;
        memcpy(bytes + choose(choices, size - 7), &word, sizeof word);
    }
}

ISOLATED_TEST(each_width_finds_exactly_the_pointers_at_any_offset) {
    static struct found expected, found;
    struct choices choices = {.seed = 1};
    char *const end = guarded_end();
    for (int round = 0; round < 3000; round++) {
        const size_t extent = (size_t)1 << (16 + choose(&choices, 26));
        const size_t size = choose(&choices, one_in(&choices, 2) ? 200 : MAX_BYTES);
        char *bytes = end - size - (one_in(&choices, 2) ? choose(&choices, 16) : 0);
        const struct ph_mangling mangling = {choose(&choices, SIZE_MAX), (unsigned)round % 64,
                                             true};
        fill(&choices, end - MAX_BYTES - 32, MAX_BYTES + 32, extent, mangling);
        struct ph_pointer_filter filter;
        ph_filter_init_with(&filter, base, extent, mangling);
        expected.count = 0;
        for (size_t at = 0; at + 8 <= size; at++) {
            uintptr_t word;
            memcpy(&word, bytes + at, sizeof word);
            expect(&expected, &filter, word);
            if ((uintptr_t)(bytes + at) % 8 == 0)
                expect(&expected, &filter, ph_demangle(mangling, word));
        }
        sort_without_repeats(&expected);

        for (int width = (int)filter.width; width >= PH_FILTER_SCALAR; width--) {
            filter.width = (enum ph_filter_width)width;
            found.count = 0;
            ph_filter_run(&filter, bytes, size, take, &found);
            sort_without_repeats(&found);
            assert_int_equal(found.count, expected.count);
            assert_memory_equal(found.offsets, expected.offsets, found.count * sizeof(size_t));
        }
    }
}

ISOLATED_TEST(each_width_sees_through_the_disguise_in_a_jmp_buf) {
    static struct found found;
    static jmp_buf buffer;
    assert_int_equal(setjmp(buffer), 0);
    /* The stack pointer is always disguised, and lies in this frame. */
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    struct ph_pointer_filter filter;
    ph_filter_init(&filter, frame - 4096, 8192);
    size_t plain = 0;
    for (size_t at = 0; at + 8 <= sizeof buffer; at++)
        plain += ph_filter_offset(&filter, (const char *)buffer + at) < filter.extent;
    for (int width = (int)filter.width; width >= PH_FILTER_SCALAR; width--) {
        filter.width = (enum ph_filter_width)width;
        found.count = 0;
        ph_filter_run(&filter, (const char *)buffer, sizeof buffer, take, &found);
        assert_true(found.count > plain);
    }
}
