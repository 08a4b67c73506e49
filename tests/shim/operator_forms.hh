// Every form of new with every form of delete that may follow it.
#pragma once

#include "tests/shim/support.h"

#include <new>

constexpr std::align_val_t wide{256};

struct Form {
    void *(*allocate)(size_t size);
    // `way` picks the plain, sized or nothrow delete.
    void (*release)(void *block, size_t size, int way);
    bool throws;
    bool aligned;
};

constexpr int ways_to_release = 3;

#define RELEASE(operation, ...)                         \
    [](void *block, size_t size, int way) {             \
        if (way == 0)                                   \
            operation(block __VA_ARGS__);               \
        else if (way == 1)                              \
            operation(block, size __VA_ARGS__);         \
        else                                            \
            operation(block __VA_ARGS__, std::nothrow); \
    }

// The throwing and the nothrow form. The last arguments are empty, or a comma and an alignment.
#define FORMS(brackets, aligned, ...)                                                      \
    Form{[](size_t size) { return operator new brackets(size __VA_ARGS__); },              \
         RELEASE(operator delete brackets, __VA_ARGS__), true, aligned},                   \
        Form {                                                                             \
        [](size_t size) { return operator new brackets(size __VA_ARGS__, std::nothrow); }, \
            RELEASE(operator delete brackets, __VA_ARGS__), false, aligned                 \
    }

static const Form forms[] = {FORMS(, false, ), FORMS([], false, ), FORMS(, true, , wide),
                             FORMS([], true, , wide)};

// Whether a request fails in the way that the form should.
inline bool fails(const Form &form, size_t size) {
    try {
        return form.allocate(size) == nullptr && !form.throws;
    } catch (const std::bad_alloc &) {
        return form.throws;
    }
}

// For a program with an allocator of its own, which counts its live blocks in `live`.
inline void check_form_reaches(const Form &form, const long &live) {
    for (int way = 0; way < ways_to_release; way++) {
        long before = live;
        void *block = form.allocate(100);
        CHECK_EQUAL(live, before + 1);
        form.release(block, 100, way);
        CHECK_EQUAL(live, before);
    }
    CHECK(fails(form, PTRDIFF_MAX / 2));
}
