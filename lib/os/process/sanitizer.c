#include "lib/os/process/sanitizer.h"

#include "lib/os/core/memory.h"
#include "policies/arithmetic.h"

#define WEAK __attribute__((weak, visibility("default")))

WEAK void __asan_poison_memory_region(const volatile void *start, size_t size);
WEAK void __asan_unpoison_memory_region(const volatile void *start, size_t size);
WEAK int __asan_address_is_poisoned(const volatile void *address);
WEAK void __tsan_init(void);
WEAK void __tsan_acquire(void *address);
WEAK void __tsan_release(void *address);

/* Valgrind's client requests, whose numbers and instructions are a stable interface. */
enum request {
    RUNNING_ON_VALGRIND = 0x1001,
    MALLOCLIKE_BLOCK = 0x1301,
    FREELIKE_BLOCK = 0x1302,
    STACK_REGISTER = 0x1501,
    CHANGE_ERROR_DISABLEMENT = 0x1801,
    MEMCHECK = 'M' << 24 | 'C' << 16,
    MAKE_MEM_NOACCESS = MEMCHECK,
    MAKE_MEM_DEFINED = MEMCHECK + 2,
    GET_VBITS = MEMCHECK + 8,
};

/* Results of GET_VBITS. */
enum { ADDRESSABLE = 1, UNADDRESSABLE = 3 };

/* A processor takes the rotations for no operation, and the result is then 0. */
#if defined(__x86_64__)
static uintptr_t send_request(const uintptr_t *words) {
    uintptr_t result = 0;
    __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
                     "xchgq %%rbx, %%rbx"
                     : "+d"(result)
                     : "a"(words)
                     : "cc", "memory");
    return result;
}
#else
static uintptr_t send_request(const uintptr_t *words) {
    register uintptr_t result __asm__("x3") = 0;
    register const uintptr_t *argument __asm__("x4") = words;
    __asm__ volatile("ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61;"
                     "orr x10, x10, x10"
                     : "+r"(result)
                     : "r"(argument)
                     : "memory");
    return result;
}
#endif

#define REQUEST(...) send_request((const uintptr_t[6]){__VA_ARGS__})

bool ph_is_under_valgrind(void) {
    return REQUEST(RUNNING_ON_VALGRIND);
}

bool ph_is_under_sanitizer(void) {
    return __asan_poison_memory_region || __tsan_acquire;
}

void ph_sanitizer_start_runtime(void) {
    if (__tsan_init)
        __tsan_init();
}

static uintptr_t ask_memcheck(const void *address) {
    char validity;
    return REQUEST(GET_VBITS, (uintptr_t)address, (uintptr_t)&validity, 1);
}

bool ph_is_under_memcheck(void) {
    return ask_memcheck("") == ADDRESSABLE;
}

/*
 * The kernel loads executables from two thirds of the way up, so every tool must leave room there.
 */
struct ph_range ph_sanitizer_addresses(enum ph_address_use use) {
    if (!__tsan_acquire)
        return (struct ph_range){0, 0};
    const uintptr_t end = ph_address_space_end(), unit = end / 2048; /* 64 GiB on x86-64 */
    const uintptr_t top = ph_round_down(end / 3 * 2, unit);
    return use == PH_FOR_HEAP_FILES ? (struct ph_range){top - 3 * unit, top}
                                    : (struct ph_range){top - 4 * unit, top - 3 * unit};
}

void ph_poison(const void *start, size_t size) {
    REQUEST(MAKE_MEM_NOACCESS, (uintptr_t)start, size);
    if (__asan_poison_memory_region)
        __asan_poison_memory_region(start, size);
}

void ph_unpoison(const void *start, size_t size) {
    REQUEST(MAKE_MEM_DEFINED, (uintptr_t)start, size);
    if (__asan_unpoison_memory_region)
        __asan_unpoison_memory_region(start, size);
}

bool ph_is_poisoned(const void *address) {
    return __asan_address_is_poisoned ? __asan_address_is_poisoned(address)
                                      : ask_memcheck(address) == UNADDRESSABLE;
}

void ph_sanitizer_add_block(const void *block, size_t size, bool zeroed) {
    ph_unpoison(block, size);
    REQUEST(MALLOCLIKE_BLOCK, (uintptr_t)block, size, 0, zeroed);
}

void ph_sanitizer_remove_block(const void *block) {
    ph_valgrind_mute();
    REQUEST(FREELIKE_BLOCK, (uintptr_t)block);
    ph_valgrind_unmute();
}

void ph_sanitizer_release(const void *address) {
    if (__tsan_release)
        __tsan_release((void *)address);
}

void ph_sanitizer_acquire(const void *address) {
    if (__tsan_acquire)
        __tsan_acquire((void *)address);
}

void ph_valgrind_add_stack(const void *start, size_t size) {
    REQUEST(STACK_REGISTER, (uintptr_t)start, (uintptr_t)start + size);
}

void ph_valgrind_mute(void) {
    REQUEST(CHANGE_ERROR_DISABLEMENT, 1);
}

void ph_valgrind_unmute(void) {
    REQUEST(CHANGE_ERROR_DISABLEMENT, (uintptr_t)-1);
}
