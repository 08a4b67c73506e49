/*
 * The C++ operators delete. Sizes and alignments are ignored: real programs pass wrong ones.
 *
 * The standard defines each form by a simpler one, down to free, and a program may replace any of
 * them. If it replaces none, every form is the fast path. Otherwise each calls the next simpler
 * form by its public name, as the C++ runtime's own would.
 */
#include "shim/common/forward.h"
#include "shim/common/shim.h"
#include "shim/cxx/operators.h"

#include <stdlib.h>

#define OBJECT "_ZdlPv"
#define ARRAY "_ZdaPv"

/* Written once, by the constructor. Until then the public names are right too, only slower. */
static atomic_bool may_be_replaced = true;

#define DELETE(name, mangled, parameters, simpler_call)                               \
    void name parameters PH_OPERATOR(mangled);                                        \
    void name parameters {                                                            \
        if (PH_LIKELY(!atomic_load_explicit(&may_be_replaced, memory_order_relaxed))) \
            ph_free(block);                                                           \
        else                                                                          \
            (simpler_call);                                                           \
    }

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

DELETE(delete_object, OBJECT, (void *block), free(block))
DELETE(delete_sized, OBJECT SIZE, (void *block, size_t size), delete_object(block))
DELETE(delete_nothrow, OBJECT NOTHROW, (void *block, const void *tag), delete_object(block))

DELETE(delete_array, ARRAY, (void *block), delete_object(block))
DELETE(delete_array_sized, ARRAY SIZE, (void *block, size_t size), delete_array(block))
DELETE(delete_array_nothrow, ARRAY NOTHROW, (void *block, const void *tag), delete_array(block))

DELETE(delete_aligned, OBJECT ALIGNED, (void *block, size_t alignment), free(block))
DELETE(delete_sized_aligned, OBJECT SIZE ALIGNED, (void *block, size_t size, size_t alignment),
       delete_aligned(block, alignment))
DELETE(delete_aligned_nothrow, OBJECT ALIGNED NOTHROW,
       (void *block, size_t alignment, const void *tag), delete_aligned(block, alignment))

DELETE(delete_array_aligned, ARRAY ALIGNED, (void *block, size_t alignment),
       delete_aligned(block, alignment))
DELETE(delete_array_sized_aligned, ARRAY SIZE ALIGNED, (void *block, size_t size, size_t alignment),
       delete_array_aligned(block, alignment))
DELETE(delete_array_aligned_nothrow, ARRAY ALIGNED NOTHROW,
       (void *block, size_t alignment, const void *tag), delete_array_aligned(block, alignment))

/* NOLINTEND(misc-unused-parameters) */

PH_OWN_OPERATOR(delete_object, OBJECT);
PH_OWN_OPERATOR(delete_array, ARRAY);
PH_OWN_OPERATOR(delete_aligned, OBJECT ALIGNED);
PH_OWN_OPERATOR(delete_array_aligned, ARRAY ALIGNED);

__attribute__((constructor)) static void examine_program(void) {
    may_be_replaced = ph_function_is_replaced("free", (void *)free, (void *)ph_own_free) ||
                      PH_IS_REPLACED(delete_object, OBJECT) ||
                      PH_IS_REPLACED(delete_array, ARRAY) ||
                      PH_IS_REPLACED(delete_aligned, OBJECT ALIGNED) ||
                      PH_IS_REPLACED(delete_array_aligned, ARRAY ALIGNED);
}
