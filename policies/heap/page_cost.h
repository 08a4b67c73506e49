/*
 * Which is cheaper here and now, a huge page or as many small ones.
 *
 * A huge page is usually several times cheaper. It is several times dearer when the kernel must
 * compact memory for it, or a hypervisor must first fault it in. So the heap times both as it
 * grows, uses the cheaper, and tries the other now and then. A heap that grows slowly takes
 * huge pages even when they are dear: it will not notice the cost, and has long to enjoy them.
 * That is unless the program minds stalls as long as a dear one.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* A chunk is the memory that one huge page covers. */
#define PH_CHUNK_SIZE (2 * PH_MIB)

struct ph_page_cost {
    uint64_t huge;          /* time to fault in the last huge chunk; 0 before the first */
    uint64_t small;         /* the same for small pages, smoothed */
    uint64_t huge_at;       /* when the last huge chunk came */
    bool has_been_cheap;    /* any huge chunk */
    size_t dear_streak;     /* consecutive huge chunks that were the dearer kind */
    uint64_t longest_stall; /* that the program should see; 0: any */
    size_t since_trial;     /* chunks since the dearer kind was last tried */
};

/* What to note for a chunk whose first page took `first`, and whose others took `rest`. */
uint64_t ph_page_cost_of_huge(const struct ph_page_cost *cost, uint64_t first, uint64_t rest);

void ph_page_cost_note_huge(struct ph_page_cost *cost, uint64_t time, uint64_t now);
void ph_page_cost_note_small(struct ph_page_cost *cost, uint64_t time, size_t bytes);

bool ph_page_cost_favours_huge(const struct ph_page_cost *cost);

/* Whether to take huge pages for the next `chunks` chunks, as the cheaper kind or as a trial. */
bool ph_page_cost_choose_huge(struct ph_page_cost *cost, size_t chunks, uint64_t now);
