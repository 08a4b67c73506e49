/*
 * Fills a new heap file under a temporary name, and gives it its own only once it is whole and
 * durable. A function that returns false has left the cause in the pager's error.
 */
#pragma once

#include "lib/persist/heap/label.h"

/* Starts zeroed. */
struct ph_new_file {
    struct ph_pager *pager; /* set by the caller */
    struct ph_file name;
    uint64_t slices, pages;
};

/* Opens the pager on an empty heap. EEXIST: the path has a file. */
bool ph_new_file_start(struct ph_new_file *file, const char *path, uintptr_t address,
                       uint64_t slices);

/* Sets a page's contents, once at most. */
bool ph_new_file_put(struct ph_new_file *file, ph_page_id page, const void *bytes);

/* Labels the file as received, closes the pager, and publishes it. It never replaces another. */
bool ph_new_file_finish(struct ph_new_file *file, struct ph_label label, uint64_t *file_bytes);

/* Removes a file that is unfinished, if there is one. Safe in a signal handler. */
void ph_new_file_abandon(const struct ph_new_file *file);

/* Fails with ESTALE if the pager's path no longer leads to its file. */
bool ph_check_still_named(struct ph_pager *pager);
