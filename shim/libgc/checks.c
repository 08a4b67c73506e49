/* Checks of pointers, which report through functions that the program may replace. */
#include "shim/libgc/internal.h"

enum { MAX_DISPLACEMENT = 4096 };

static atomic_bool is_registered[MAX_DISPLACEMENT];

static void fail_same_block(PH_IGNORED void *address, PH_IGNORED void *other) {
    ph_libgc_abort("GC_same_obj test failed");
}

static void fail_displacement(PH_IGNORED void *address) {
    ph_libgc_abort("GC_is_valid_displacement test failed");
}

static void fail_visibility(PH_IGNORED void *address) {
    ph_libgc_abort("GC_is_visible test failed");
}

void (*GC_same_obj_print_proc)(void *address, void *other) = fail_same_block;
void (*GC_is_valid_displacement_print_proc)(void *address) = fail_displacement;
void (*GC_is_visible_print_proc)(void *address) = fail_visibility;

void *GC_same_obj(void *address, void *other) {
    void *block = GC_base(address);
    if (block != NULL ? block != GC_base(other) : GC_is_heap_ptr(address) || GC_is_heap_ptr(other))
        GC_same_obj_print_proc(address, other);
    return address;
}

void *GC_pre_incr(void **pointer, ptrdiff_t distance) {
    return *pointer = GC_same_obj((char *)*pointer + distance, *pointer);
}

void *GC_post_incr(void **pointer, ptrdiff_t distance) {
    void *before = *pointer;
    GC_pre_incr(pointer, distance);
    return before;
}

/* Only this check heeds them: to a cycle, every interior pointer counts. */
void GC_register_displacement(size_t offset) {
    if (offset >= MAX_DISPLACEMENT)
        ph_libgc_abort("Bad argument to GC_register_displacement");
    is_registered[offset] = true;
}

void GC_debug_register_displacement(size_t offset) PH_SAME_AS(GC_register_displacement);

void *GC_is_valid_displacement(void *address) {
    size_t offset = (uintptr_t)address - (uintptr_t)GC_base(address);
    bool is_valid = GC_all_interior_pointers || offset == 0 ||
                    (offset < MAX_DISPLACEMENT && is_registered[offset]);
    if (GC_is_heap_ptr(address) && (!is_valid || GC_base(address) == NULL))
        GC_is_valid_displacement_print_proc(address);
    return address;
}

/* As in a bdwgc with threads, only misaligned places and free memory fail. */
void *GC_is_visible(void *address) {
    if ((uintptr_t)address % sizeof address != 0 ||
        (GC_is_heap_ptr(address) && GC_base(address) == NULL))
        GC_is_visible_print_proc(address);
    return address;
}
