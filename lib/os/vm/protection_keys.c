#include "lib/os/vm/protection_keys.h"

#include <stdatomic.h>
#include <stdbool.h>

#if defined(__x86_64__)
#include <cpuid.h>

static const uint64_t all_rights = 0;

static bool has_keys(void) {
    /* Remembered, because a hypervisor takes tens of microseconds to answer. */
    static atomic_int known;
    if (!known) {
        unsigned a = 0, b = 0, c = 0, d = 0;
        known = __get_cpuid_count(7, 0, &a, &b, &c, &d) && c & bit_OSPKE ? 1 : -1;
    }
    return known > 0;
}

static uint64_t get_rights(void) {
    uint32_t rights;
    __asm__ volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
    return rights;
}

static void set_rights(uint64_t rights) {
    __asm__ volatile("wrpkru" : : "a"((uint32_t)rights), "c"(0), "d"(0) : "memory");
}
#else
#include <sys/auxv.h>

/* Read, write and execute for each of eight keys, in the register POR_EL0. */
static const uint64_t all_rights = 0x77777777;

static bool has_keys(void) {
    return getauxval(AT_HWCAP2) >> 63; /* HWCAP2_POE */
}

static uint64_t get_rights(void) {
    uint64_t rights;
    __asm__ volatile("mrs %0, S3_3_C10_C2_4" : "=r"(rights));
    return rights;
}

static void set_rights(uint64_t rights) {
    __asm__ volatile("msr S3_3_C10_C2_4, %0\n\tisb" : : "r"(rights) : "memory");
}
#endif

uint64_t ph_protection_keys_grant_all(void) {
    if (!has_keys())
        return all_rights;
    const uint64_t rights = get_rights();
    set_rights(all_rights);
    return rights;
}

void ph_protection_keys_restore(uint64_t rights) {
    if (rights != all_rights)
        set_rights(rights);
}
