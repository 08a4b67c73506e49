// Leaks a block from each form of operator new, and exits from a thread with the smallest stack.
// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks)
#include <climits>
#include <cstdlib>
#include <cstring>
#include <new>
#include <pthread.h>

namespace shop {

struct alignas(128) Aligned {
    char bytes[128];
};

struct Owner {
    int *owned = new int[5]();
};

template <class Part> struct Twice {};
template <int Depth> struct Nested { using Type = Twice<typename Nested<Depth - 1>::Type>; };
template <> struct Nested<0> { using Type = int; };

static void lose(const void *block) {
    __asm__ volatile("" : : "r"(block) : "memory");
}

[[gnu::noinline]] void leak(int /*unused*/) {
    lose(new char);
    lose(new char[2]);
    lose(new (std::nothrow) int);
    lose(new (std::nothrow) char[5]);
    lose(new Aligned);
    lose(new Aligned[2]);
    lose(new (std::nothrow) Aligned[3]);
    lose(new Owner);
}

// Demangling this name takes more stack than the smallest has.
template <class Type> [[gnu::noinline]] void leak_under_long_name() {
    lose(new char[3]);
}

} // namespace shop

[[gnu::noinline]] static void scrub() {
    char bytes[32 * 1024];
    explicit_bzero(bytes, sizeof bytes);
}

int main() {
    shop::leak(0);
    shop::leak_under_long_name<shop::Nested<100>::Type>();
    scrub();
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    pthread_t thread;
    pthread_create(
        &thread, &attributes, [](void *) -> void * { std::exit(0); }, nullptr);
    pthread_join(thread, nullptr);
    return 1;
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)
