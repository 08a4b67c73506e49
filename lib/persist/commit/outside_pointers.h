/*
 * Finds OUTSIDE POINTERS: words of a heap's live blocks that point at this process's own memory,
 * and so would dangle in the next run. A pointer into any open heap file is not one.
 *
 * Nothing says which words are pointers, so the search takes each aligned word that names mapped
 * memory. It leaves out values below 4 GiB and those that read as text, which data often has.
 */
#pragma once

#include "lib/persist/commit/commit_pause.h"

/* Searches the pages that a commit has chosen. Fails with EFAULT, and names the first it finds. */
bool ph_refuse_outside_pointers(const struct ph_commit_pause *pause);

/*
 * An operation of a heap's backing. Zeroes the words of a block that could be outside pointers, so
 * that the search does not find them in the bytes that the block's next user leaves unwritten.
 */
void ph_wipe_outside_pointers(struct ph_space *space, void *block);
