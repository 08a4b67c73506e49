/* Pointers that are not the plain, aligned address of a block's start. */
#include "tests/gc/probe.h"

#include <setjmp.h>
#include <stdalign.h>

static alignas(8) char place[16];
static struct {
    ptrdiff_t offset;
    uintptr_t tag;
    size_t position;
} form;

static void hide_in_form(void *block) {
    const uintptr_t word = ((uintptr_t)block + (uintptr_t)form.offset) | form.tag;
    memcpy(place + form.position, &word, sizeof word);
}

static void probe_form(size_t size) {
    const struct bait bait = lay_bait(size, hide_in_form);
    CHECK_KEPT(bait);
    explicit_bzero(place, sizeof place);
    CHECK_RECLAIMED(bait);
}

PROBE(interior) {
    FOR_EACH_SIZE(size) {
        form.offset = (ptrdiff_t)(size / 2);
        probe_form(size);
    }
}

PROBE(one_past_the_end) {
    FOR_EACH_SIZE(size) {
        form.offset = (ptrdiff_t)size;
        probe_form(size);
    }
}

PROBE(before_the_start) {
    FOR_EACH_SIZE(size) {
        form.offset = size < 40 ? -8 : -16;
        probe_form(size);
        form.offset = -1;
        probe_form(size);
    }
    for (size_t size = 1; size <= 80; size++) {
        form.offset = size < 40 ? -8 : -16;
        probe_form(size);
    }
}

PROBE(low_tags) {
    for (form.tag = 1; form.tag < 16; form.tag++) {
        /* Other allocators align a smaller block to 8 bytes only. */
        probe_form(form.tag < 8 ? 1 : 8);
        probe_form(BAIT_SIZE);
    }
}

PROBE(high_tags) {
    /* NaN boxes, a top byte, and every bit that an address leaves free. */
    static const uintptr_t tags[] = {0x7ff8, 0xfffc, 0xab00, 0x0001, 0xffff};
    for (size_t i = 0; i < LENGTH(tags); i++) {
        form.tag = tags[i] << 48;
        probe_form(BAIT_SIZE);
    }
}

/* As in the NaN boxes of LuaJIT and SpiderMonkey. */
PROBE(tags_from_bit_47) {
    if ((uintptr_t)&form >> 47)
        skip_scenario();
    form.tag = UINT64_C(0x1fff3) << 47;
    probe_form(BAIT_SIZE);
}

PROBE(unaligned) {
    for (form.position = 1; form.position < 8; form.position++)
        probe_form(BAIT_SIZE);
}

static jmp_buf jump;

#if defined(__x86_64__)
/* Calls setjmp with the block in the one general register that glibc mangles. */
void set_jump_with(jmp_buf buffer, void *block);
__asm__(".pushsection .text\nset_jump_with:\n"
        "push %rbp\nmov %rsi, %rbp\ncall _setjmp@PLT\npop %rbp\nret\n.popsection");

static void hide_in_jump(void *block) {
    set_jump_with(jump, block);
    /* The caller's other registers are there too, perhaps with plain copies. */
    for (size_t i = 0; i < LENGTH(jump->__jmpbuf); i++)
        if (jump->__jmpbuf[i] == (long)block)
            jump->__jmpbuf[i] = 0;
}
#else
/* Only the stack pointer and the return address are mangled. */
static void hide_in_jump(void *block) {
    (void)block;
    skip_scenario();
}
#endif

static void wipe_jump(void) {
    explicit_bzero(jump, sizeof jump);
}

PROBE(mangled_in_a_jmp_buf) {
    probe(hide_in_jump, wipe_jump);
}
