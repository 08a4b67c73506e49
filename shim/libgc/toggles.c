/* Toggle references: each is a long link, and also a root while the program says that it is. */
#include "shim/libgc/internal.h"

#include <stdlib.h>

enum state { DROPPED, STRONG, WEAK };

struct toggle {
    struct toggle *next;
    uintptr_t hidden; /* the link, which is 0 once the block has been reclaimed */
    enum state state;
};

/* Changed only while cycles are held off. */
static struct toggle *toggles;
static size_t count, count_after_pruning;

PH_DEFINE_HIDDEN_SETTING(gc_toggle_callback *, toggleref_func, NULL)

static bool is_live(const struct toggle *toggle) {
    return toggle->hidden != 0 && toggle->state != DROPPED;
}

void ph_libgc_poll_toggles(void) {
    gc_toggle_callback *ask = toggleref_func;
    for (struct toggle *toggle = toggles; ask != NULL && toggle != NULL; toggle = toggle->next)
        if (is_live(toggle))
            toggle->state = (enum state)ask((void *)~toggle->hidden);
}

void ph_libgc_push_toggles(void) {
    for (const struct toggle *toggle = toggles; toggle != NULL; toggle = toggle->next)
        if (is_live(toggle) && toggle->state == STRONG)
            ph_libgc_mark((void *)~toggle->hidden);
}

/* A callback cannot remove a link, so the dead ones are removed as others are added. */
static void prune(void) {
    for (struct toggle **place = &toggles, *toggle; (toggle = *place) != NULL;) {
        if (is_live(toggle)) {
            place = &toggle->next;
            continue;
        }
        *place = toggle->next;
        GC_unregister_long_link((void **)&toggle->hidden);
        free(toggle);
        count--;
    }
    count_after_pruning = count;
}

int GC_toggleref_add(void *block, int is_strong) {
    if (toggleref_func == NULL)
        return GC_SUCCESS;
    struct toggle *toggle = malloc(sizeof *toggle);
    if (toggle == NULL)
        return GC_NO_MEMORY;
    GC_alloc_lock();
    if (count > 2 * count_after_pruning)
        prune();
    *toggle = (struct toggle){toggles, ~(uintptr_t)block, is_strong ? STRONG : WEAK};
    int result = GC_register_long_link((void **)&toggle->hidden, block);
    if (result == GC_SUCCESS) {
        toggles = toggle;
        count++;
    } else {
        free(toggle);
    }
    GC_alloc_unlock();
    return result;
}
