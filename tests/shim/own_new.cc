// A program that replaces plain new and delete only. The standard routes the array, sized and
// nothrow forms to them, and leaves the aligned forms alone.
#include "tests/shim/operator_forms.hh"

#include <dlfcn.h>

#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsized-deallocation"
#endif

constexpr size_t header_size = 16;

static void *(*underlying_new)(size_t) = malloc;
static void (*underlying_delete)(void *) = free;
static long live;

void *operator new(size_t size) {
    char *header = static_cast<char *>(underlying_new(size + header_size));
    if (!header)
        throw std::bad_alloc();
    live++;
    return header + header_size;
}

void operator delete(void *block) noexcept {
    live--;
    underlying_delete(static_cast<char *>(block) - header_size);
}

static void check_forms() {
    for (const Form &form : forms) {
        if (!form.aligned) {
            check_form_reaches(form, live);
            continue;
        }
        long before = live;
        void *block = form.allocate(100);
        CHECK(is_aligned(block, size_t(wide)) && live == before);
        form.release(block, 100, 1);
        CHECK_EQUAL(live, before);
    }
}

SCENARIO(other_forms_reach_the_replaced_operators, BOTH) {
    check_forms();
}

#ifndef ARCHIVE
SCENARIO(replaced_operators_may_call_the_next_definitions, BOTH) {
    underlying_new = reinterpret_cast<void *(*)(size_t)>(dlsym(RTLD_NEXT, "_Znwm"));
    underlying_delete = reinterpret_cast<void (*)(void *)>(dlsym(RTLD_NEXT, "_ZdlPv"));
    check_forms();
}
#endif
