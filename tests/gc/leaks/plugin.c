/* Built twice, so that the two have a call at one offset, in functions of unlike name and frame. */
#include <stdlib.h>

#ifdef SECOND
#define NAME in_second
enum { FRAME_SIZE = 640 };
#else
#define NAME in_first
enum { FRAME_SIZE = 256 };
#endif

void *enter(void);

static __attribute__((noinline)) void *NAME(void) {
    char frame[FRAME_SIZE];
    void *block = malloc(FRAME_SIZE);
    __asm__ volatile("" : : "r"(frame) : "memory");
    return block;
}

void *enter(void) {
    void *block = NAME();
    __asm__ volatile("");
    return block;
}
