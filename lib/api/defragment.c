/* Defragmentation. */
#include "lib/heap/defragment.h"

#include "lib/api/phalloc.h"
#include "lib/gc/notes.h"
#include "lib/heap/heap.h"

int phalloc_is_sparse(const void *block) {
    return ph_defragment_is_wanted(block);
}

void *phalloc_defragment(void *block) {
    if (ph_options.gc != PH_GC_LEAKS || ph_tag_at(&ph_ordinary_space, block) != PH_TAG_MANAGED)
        return ph_defragment(block);
    /* The leak report should still name the code that allocated it. */
    const struct ph_note note = ph_note_read(block);
    void *moved = ph_defragment(block);
    if (moved != block)
        ph_note_hand_on(moved, note);
    return moved;
}
