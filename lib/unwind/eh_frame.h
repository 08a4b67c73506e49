/*
 * Reads from a loaded object's unwind tables how to step from a frame to its caller's.
 *
 * Only three registers are followed, which is all that compilers use to find a frame. The tables
 * may be malformed: nothing outside the object's readable segments is touched.
 */
#pragma once

#include "lib/os/process/dso.h"
#include "lib/unwind/cursor.h"

enum ph_origin {
    PH_ORIGIN_UNKNOWN,
    PH_ORIGIN_UNCHANGED, /* the register was not saved, and still has the caller's value */
    PH_ORIGIN_STACK_POINTER,
    PH_ORIGIN_FRAME_POINTER,
    PH_ORIGIN_CFA, /* the caller's stack pointer, which DWARF calls the CFA */
};

struct ph_location {
    int32_t origin; /* enum ph_origin */
    int32_t offset;
};

/* All zeroes means that there is no way on. It has no padding, so memcmp can compare it. */
struct ph_unwind_rule {
    struct ph_location caller; /* its stack pointer, or where that is saved if `is_indirect` */
    struct ph_location return_address, frame_pointer; /* where they are saved */
    uint16_t is_indirect;
    uint16_t is_signal; /* the caller was interrupted, and made no call */
};

/* The rule that holds at the instruction that has the byte at `address`. */
struct ph_unwind_rule ph_unwind_rule_at(const struct ph_dso *object, uintptr_t address);

/* The object's bytes from `address` to the end of their segment. It has failed if there are none.
 */
struct ph_cursor ph_object_bytes(const struct ph_dso *object, uintptr_t address);
