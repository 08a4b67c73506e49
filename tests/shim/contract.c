/* What the malloc family promises, with glibc as the reference. */
#include "tests/shim/support.h"

#include <stdio.h>
#include <sys/mman.h>

/* Hidden from the compiler, which objects to such arguments. */
static volatile const size_t impossible_sizes[] = {
    SIZE_MAX,    SIZE_MAX - 15,  SIZE_MAX - 4 * KIB, SIZE_MAX - 2 * MIB, (size_t)PTRDIFF_MAX + 1,
    PTRDIFF_MAX, (size_t)1 << 60};

/* Taking these addresses also gives a non-PIE executable PLT entries that stand for them. */
static void *(*volatile const plain_allocators[])(size_t) = {
    malloc, valloc, pvalloc, __libc_malloc, __libc_valloc, __libc_pvalloc};
static void *(*volatile const aligned_allocators[])(size_t, size_t) = {aligned_alloc, memalign,
                                                                       __libc_memalign};

static void *by_posix_memalign(size_t alignment, size_t size) {
    void *block;
    CHECK_EQUAL(posix_memalign(&block, alignment, size), 0);
    return block;
}

static void check_and_free(void *block, size_t size, size_t alignment) {
    CHECK(is_aligned(block, alignment));
    CHECK(malloc_usable_size(block) >= size);
    memset(block, 1, size);
    free(block);
}

SCENARIO(every_way_to_allocate_is_served_and_16_byte_aligned, BOTH) {
    FOR_EACH_SIZE(size) {
        for (size_t i = 0; i < LENGTH(plain_allocators); i++)
            check_and_free(plain_allocators[i](size), size, 16);
        for (size_t i = 0; i < LENGTH(aligned_allocators); i++)
            check_and_free(aligned_allocators[i](8, size), size, 16);
        check_and_free(by_posix_memalign(sizeof(void *), size), size, 16);
        check_and_free(calloc(size, 1), size, 16);
        check_and_free(__libc_calloc(1, size), size, 16);
        check_and_free(realloc(NULL, size), size, 16);
        check_and_free(__libc_realloc(malloc(40), size), size, 16);
        check_and_free(reallocarray(malloc(40), 1, size), size, 16);
    }
}

SCENARIO(blocks_that_libc_makes_are_served, BOTH) {
    char *text = NULL;
    CHECK(asprintf(&text, "%5000d", 1) > 0);
    check_and_free(strdup(text), 5001, 16);
    check_and_free(text, 5001, 16);
    check_and_free(getcwd(NULL, 0), 1, 16);
}

SCENARIO(every_way_to_free_frees_whatever_size_it_is_told, NO_CONTROL) {
    static void (*volatile const plain_frees[])(void *) = {free, __libc_free};
    intmax_t before = counter("heap.allocated_blocks");
    FOR_EACH_SIZE(size) {
        for (size_t i = 0; i < LENGTH(plain_frees); i++)
            plain_frees[i](malloc(size));
        for (int way = 0; way < RARE_FREES; way++) {
            free_by(way, NULL, size);
            FOR_EACH_SIZE(claimed) {
                free_by(way, malloc(size), claimed);
            }
        }
    }
    CHECK_EQUAL(counter("heap.allocated_blocks"), before);
    churn(2000);
}

SCENARIO(size_zero_gives_a_unique_block, BOTH) {
    void *blocks[] = {malloc(0),        malloc(0),        calloc(0, 8),
                      calloc(8, 0),     realloc(NULL, 0), memalign(64, 0),
                      memalign(MIB, 0), memalign(MIB, 0), by_posix_memalign(4 * KIB, 0),
                      valloc(0),        pvalloc(0)};
    for (size_t i = 0; i < LENGTH(blocks); i++) {
        for (size_t j = 0; j < i; j++)
            CHECK(blocks[i] != blocks[j]);
    }
    for (size_t i = 0; i < LENGTH(blocks); i++)
        check_and_free(blocks[i], 0, 16);
}

SCENARIO(null_is_accepted, BOTH) {
    free(NULL);
    CHECK_EQUAL(malloc_usable_size(NULL), 0);
}

SCENARIO(realloc_to_zero_frees_and_returns_null, BOTH) {
    intmax_t before = resident();
    for (int i = 0; i < 2000; i++)
        CHECK(realloc(allocate_filled(64 * KIB, 1), 0) == NULL);
    CHECK_AT_MOST(resident() - before, 32 * MIB);
}

static void check_size_is_refused(size_t size) {
    for (size_t i = 0; i < LENGTH(plain_allocators); i++)
        CHECK_NO_MEMORY(plain_allocators[i](size));
    CHECK_NO_MEMORY(calloc(1, size));
    CHECK_NO_MEMORY(realloc(NULL, size));
    for (size_t alignment = 8; alignment <= GIB; alignment *= 8) {
        for (size_t i = 0; i < LENGTH(aligned_allocators); i++)
            CHECK_NO_MEMORY(aligned_allocators[i](alignment, size));
        void *output = &output;
        CHECK_EQUAL(posix_memalign(&output, alignment, size), ENOMEM);
        CHECK(output == &output);
    }
    FOR_EACH_SIZE(old_size) {
        void *block = allocate_filled(old_size, 7);
        CHECK_NO_MEMORY(realloc(block, size));
        CHECK(is_filled(block, old_size, 7));
        free(block);
    }
}

SCENARIO(impossible_sizes_fail_and_change_nothing, BOTH) {
    for (size_t i = 0; i < LENGTH(impossible_sizes); i++)
        check_size_is_refused(impossible_sizes[i]);
}

SCENARIO(a_request_far_beyond_ram_fails, BOTH) {
    size_t size = 64 * (size_t)sysconf(_SC_PHYS_PAGES) * page_size();
    if (mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        skip_scenario(); /* the kernel is set to grant anything */
    check_size_is_refused(size);
    churn(1000);
}

SCENARIO(products_that_overflow_fail, BOTH) {
    volatile size_t root = (size_t)1 << 32;
    CHECK_NO_MEMORY(calloc(root, root));
    CHECK_NO_MEMORY(calloc(root * GIB + 1, 4));
    CHECK_NO_MEMORY(__libc_calloc(root, root));
    CHECK_NO_MEMORY(reallocarray(NULL, root, root));
}

SCENARIO(bad_alignments_fail, BOTH) {
    static const size_t invalid[] = {0, 1, 4, 24, 100, SIZE_MAX};
    void *output = &output;
    for (size_t i = 0; i < LENGTH(invalid); i++)
        CHECK_EQUAL(posix_memalign(&output, invalid[i], 8), EINVAL);
    volatile size_t largest = SIZE_MAX / 2 + 1;
    CHECK_EQUAL(posix_memalign(&output, largest, 8), ENOMEM);
    CHECK(output == &output);
    CHECK_NO_MEMORY(memalign(largest, largest));
    CHECK_NO_MEMORY(memalign(largest - 1, 8));
    CHECK(memalign(largest + 1, 8) == NULL && errno == EINVAL);
}

SCENARIO(memalign_rounds_an_odd_alignment_up, BOTH) {
    static const size_t asked_and_given[][2] = {{0, 16},   {3, 16},         {24, 32},
                                                {65, 128}, {5000, 8 * KIB}, {3 * MIB, 4 * MIB}};
    for (size_t i = 0; i < LENGTH(asked_and_given); i++) {
        for (int kept = 0; kept < 8; kept++)
            CHECK(is_aligned(memalign(asked_and_given[i][0], 10), asked_and_given[i][1]));
    }
}

SCENARIO(alignments_work_up_to_a_gibibyte, BOTH) {
    for (size_t alignment = 8; alignment <= GIB; alignment *= 2) {
        FOR_EACH_SIZE(size) {
            /* A cache would give back the same block if the first were freed first. */
            void *first = memalign(alignment, size);
            void *second = by_posix_memalign(alignment, size);
            CHECK(malloc_usable_size(first) >= size && malloc_usable_size(second) >= size);
            check_and_free(first, 1, alignment);
            check_and_free(second, 1, alignment);
        }
    }
}

SCENARIO(valloc_and_pvalloc_give_pages, BOTH) {
    size_t page = page_size();
    FOR_EACH_SIZE(size) {
        check_and_free(valloc(size), size, page);
        check_and_free(pvalloc(size), (size + page - 1) / page * page, page);
    }
}

SCENARIO(free_keeps_errno_even_when_the_kernel_refuses, BOTH) {
    FOR_EACH_SIZE(size) {
        void **blocks = allocate_many(size < KIB ? 20000 : 24 * MIB / size, size);
        (void)mlock(blocks[1], size); /* locked pages cannot be released */
        for (void **each = blocks; *each; each++) {
            errno = EDOM;
            free(*each);
            CHECK_EQUAL(errno, EDOM);
        }
    }
}

SCENARIO(usable_bytes_belong_to_the_block, BOTH) {
    FOR_EACH_SIZE(size) {
        void *blocks[8];
        for (int i = 0; i < (int)LENGTH(blocks); i++) {
            blocks[i] = i % 2 ? malloc(size) : memalign(256, size);
            memset(blocks[i], i, malloc_usable_size(blocks[i]));
        }
        for (int i = 0; i < (int)LENGTH(blocks); i++) {
            CHECK(is_filled(blocks[i], malloc_usable_size(blocks[i]), i));
            free(blocks[i]);
        }
    }
}

SCENARIO(usable_bytes_survive_realloc, BOTH) {
    int fill = 0;
    FOR_EACH_SIZE(old_size) {
        FOR_EACH_SIZE(size) {
            void *block = malloc(old_size);
            void *neighbour = malloc(old_size);
            size_t usable = malloc_usable_size(block);
            block = realloc(memset(block, ++fill, usable), size);
            CHECK(block && is_filled(block, usable < size ? usable : size, fill));
            check_and_free(block, size, 16);
            free(neighbour);
        }
    }
}

SCENARIO(calloc_zeroes_memory_that_was_used, BOTH) {
    FOR_EACH_SIZE(size) {
        size_t count = size < 64 * KIB ? 200 : 6;
        free_many(allocate_many(count, size));
        while (count-- > 0)
            CHECK(is_filled(calloc(size, 1), size, 0));
    }
}
