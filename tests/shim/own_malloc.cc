// A program with a private allocator, which must be given no block but its own.
#include "tests/shim/operator_forms.hh"

alignas(64 * KIB) static char arena[16 * MIB];
static size_t used;
static long live;

static bool is_private(const void *block) {
    return uintptr_t(block) - uintptr_t(arena) < sizeof arena;
}

static size_t &size_of(void *block) {
    CHECK(is_private(block));
    return static_cast<size_t *>(block)[-1];
}

extern "C" {

void *memalign(size_t alignment, size_t size) noexcept {
    size_t start = (used + sizeof size + alignment - 1) / alignment * alignment;
    if (start >= sizeof arena || size >= sizeof arena - start)
        return nullptr;
    used = start + size;
    live++;
    size_of(arena + start) = size;
    return memset(arena + start, 0xdd, size);
}

void *malloc(size_t size) noexcept {
    return memalign(16, size);
}

size_t malloc_usable_size(void *block) noexcept {
    return size_of(block);
}

void free(void *block) noexcept {
    CHECK(!block || is_private(block));
    live -= block != nullptr;
}
}

static void check_private(void *block, size_t alignment) {
    CHECK(is_private(block) && uintptr_t(block) % alignment == 0);
    free(block);
}

SCENARIO(operators_reach_the_private_allocator, NO_CONTROL | OWN_MALLOC) {
    for (const Form &form : forms)
        check_form_reaches(form, live);
}

SCENARIO(other_ways_to_allocate_reach_the_private_allocator, NO_CONTROL | OWN_MALLOC) {
    void *block = calloc(10, 100);
    CHECK(is_filled(block, 1000, 0));
    check_private(block, 16);
    CHECK_EQUAL(posix_memalign(&block, 512, 10), 0);
    check_private(block, 512);
    check_private(aligned_alloc(8, 8), 16);
    check_private(aligned_alloc(KIB, KIB), KIB);
    check_private(valloc(1), page_size());
    check_private(pvalloc(1), page_size());
    check_private(reallocarray(nullptr, 3, 5), 16);
    CHECK_NO_MEMORY(calloc(1, GIB));
    CHECK_EQUAL(posix_memalign(&block, 64, GIB), ENOMEM);
}

SCENARIO(other_ways_to_free_reach_the_private_allocator, NO_CONTROL | OWN_MALLOC) {
    long before = live;
    for (int way = 0; way < RARE_FREES; way++)
        free_by(way, malloc(16), 16);
    CHECK(realloc(malloc(1), 0) == nullptr);
    CHECK_EQUAL(live, before);
}

SCENARIO(realloc_stays_in_the_private_allocator, NO_CONTROL | OWN_MALLOC) {
    long before = live;
    void *block = realloc(allocate_filled(100, 5), 5000);
    CHECK_NO_MEMORY(realloc(block, GIB));
    CHECK(is_filled(block, 100, 5));
    block = realloc(block, 10);
    CHECK(is_filled(block, 10, 5));
    check_private(block, 16);
    CHECK_EQUAL(live, before);
}

SCENARIO(libc_names_bypass_the_private_allocator, OWN_MALLOC) {
    long before = live;
    void *blocks[] = {__libc_calloc(1, 1), __libc_realloc(__libc_malloc(1), 100),
                      __libc_memalign(64, 1), __libc_valloc(1), __libc_pvalloc(1)};
    CHECK_EQUAL(live, before);
    for (void *block : blocks) {
        CHECK(is_served(block));
        __libc_free(block);
    }
}
