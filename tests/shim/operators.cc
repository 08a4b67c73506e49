// The C++ operators. These scenarios run in C++ programs and, as a plug-in, in a C program.
#include "tests/shim/operator_forms.hh"

#include <sys/resource.h>

static const size_t too_much = PTRDIFF_MAX / 2;
static int handler_calls;

// A non-PIE executable gets PLT entries that stand for these.
static void *(*volatile const plain_new)(size_t) = operator new;
static void (*volatile const plain_delete)(void *) = operator delete;

SCENARIO(every_form_is_served, BOTH) {
    plain_delete(plain_new(1));
    for (const Form &form : forms) {
        for (int way = 0; way < ways_to_release; way++) {
            FOR_EACH_SIZE(size) {
                void *block = form.allocate(size);
                CHECK(is_aligned(block, form.aligned ? size_t(wide) : 16));
                form.release(memset(block, 1, size), size, way);
            }
            void *first = form.allocate(0);
            void *second = form.allocate(0);
            CHECK(is_served(first) && is_served(second) && first != second);
            form.release(first, 0, way);
            form.release(second, 0, way);
            form.release(nullptr, 0, way);
        }
    }
}

SCENARIO(every_delete_frees_whatever_size_it_is_told, NO_CONTROL) {
    intmax_t before = counter("heap.allocated_blocks");
    for (const Form &form : forms) {
        for (int way = 0; way < ways_to_release; way++) {
            form.release(form.allocate(24), MIB, way);
            form.release(form.allocate(MIB), 24, way);
        }
    }
    CHECK_EQUAL(counter("heap.allocated_blocks"), before);
    churn(1000);
}

SCENARIO(failure_throws_bad_alloc_or_returns_null, BOTH) {
    for (const Form &form : forms)
        CHECK(fails(form, too_much));
}

SCENARIO(the_handler_runs_until_it_gives_up, BOTH) {
    for (const Form &form : forms) {
        handler_calls = 0;
        std::set_new_handler([] {
            if (++handler_calls == 3)
                std::set_new_handler(nullptr);
        });
        CHECK(fails(form, too_much));
        CHECK_EQUAL(handler_calls, 3);
    }
}

SCENARIO(what_the_handler_throws_passes_through_or_becomes_null, BOTH) {
    struct Refusal : std::bad_alloc {};
    std::set_new_handler([] { throw Refusal(); });
    for (const Form &form : forms) {
        try {
            CHECK(form.allocate(too_much) == nullptr && !form.throws);
        } catch (const Refusal &) {
            CHECK(form.throws);
        }
    }
}

SCENARIO(the_handler_can_make_room, BOTH) {
    static void *reserve;
    const size_t size = 256 * MIB;
    rlimit limit = {rlim_t(status_bytes("VmSize:")) + size + size / 2, RLIM_INFINITY};
    if (setrlimit(RLIMIT_AS, &limit) != 0)
        skip_scenario();
    std::set_new_handler([] {
        CHECK(reserve);
        free(reserve);
        reserve = nullptr;
    });
    for (const Form &form : forms) {
        reserve = malloc(size);
        CHECK(reserve);
        void *block = form.allocate(size);
        CHECK(is_served(block) && !reserve);
        form.release(block, size, 0);
    }
}

#ifndef ARCHIVE
// Some runtimes round this size up to 0. The static library leaves new to the runtime.
SCENARIO(a_size_that_wraps_when_aligned_fails, NO_CONTROL) {
    for (const Form &form : forms)
        CHECK(fails(form, SIZE_MAX));
}
#endif
