// A program that wraps malloc and puts a header on each block. A block that passed through the
// wrapper twice, or not at all, would be freed at the wrong address.
#include "tests/shim/operator_forms.hh"

#include <dlfcn.h>

constexpr size_t header_size = size_t(wide);
constexpr int header_fill = 0x5c;

template <typename Function> static Function *next(const char *name) {
    return reinterpret_cast<Function *>(dlsym(RTLD_NEXT, name));
}

static void *(*underlying_malloc)(size_t) = __libc_malloc;
static void (*underlying_free)(void *) = __libc_free;
static long live;

static void *wrap(void *block) {
    if (!block)
        return nullptr;
    live++;
    return static_cast<char *>(memset(block, header_fill, header_size)) + header_size;
}

extern "C" {

void *malloc(size_t size) noexcept {
    return wrap(underlying_malloc(size + header_size));
}

void *aligned_alloc(size_t alignment, size_t size) noexcept {
    CHECK_AT_MOST(alignment, header_size);
    return wrap(next<void *(size_t, size_t)>("aligned_alloc")(alignment, size + header_size));
}

// Newer versions of libstdc++ call this for an aligned new.
int posix_memalign(void **result, size_t alignment, size_t size) noexcept {
    *result = aligned_alloc(alignment, size);
    return *result ? 0 : ENOMEM;
}

void free(void *block) noexcept {
    if (!block)
        return;
    char *header = static_cast<char *>(block) - header_size;
    CHECK(is_filled(header, header_size, header_fill));
    live--;
    underlying_free(memset(header, 0, header_size));
}
}

static void check_each_block_is_wrapped_once() {
    const Form direct = {[](size_t size) { return malloc(size); },
                         [](void *block, size_t, int) { free(block); }, false, false};
    check_form_reaches(direct, live);
    for (const Form &form : forms)
        check_form_reaches(form, live);
    CHECK(is_served(malloc(1)));
}

SCENARIO(a_wrapper_may_call_the_libc_names, BOTH) {
    check_each_block_is_wrapped_once();
}

SCENARIO(a_wrapper_may_call_the_next_definitions, BOTH) {
    underlying_malloc = next<void *(size_t)>("malloc");
    underlying_free = next<void(void *)>("free");
    check_each_block_is_wrapped_once();
}

SCENARIO(a_wrapper_may_be_built_on_calloc, BOTH) {
    underlying_malloc = [](size_t size) { return calloc(1, size); };
    check_each_block_is_wrapped_once();
}

SCENARIO(a_wrapper_may_be_built_on_memalign, BOTH) {
    underlying_malloc = [](size_t size) { return memalign(16, size); };
    check_each_block_is_wrapped_once();
}

SCENARIO(a_wrapper_may_be_built_on_realloc, BOTH) {
    underlying_malloc = [](size_t size) { return realloc(nullptr, size); };
    check_each_block_is_wrapped_once();
}

SCENARIO(a_wrapped_function_is_not_sent_back_to_the_program, BOTH) {
    long before = live;
    void *block = next<void *(size_t, size_t)>("aligned_alloc")(16, 16);
    CHECK(is_served(block) && live == before);
}
