/* Any bytes as a heap profile: the reader stays within them, and gives frames that are strings. */
#include "cli/report/report.h"
#include "tests/heap/support/require.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct profile profile = {0};
    profile_read(&profile, bytes, size);
    for (size_t index = 0; index < profile.count; index++) {
        const struct stack *stack = &profile.stacks[index];
        REQUIRE(stack->depth <= MAX_FRAMES);
        for (size_t frame = 0; frame < stack->depth; frame++)
            REQUIRE(strlen(stack->frames[frame]) <= size + sizeof "+0xffffffffffffffff");
    }
    profile_free(&profile);
    return 0;
}
