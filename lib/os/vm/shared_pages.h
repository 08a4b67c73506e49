/*
 * Maps several ranges privately to the same pages of a file in memory. Reads share those pages. A
 * write, by the program or by a system call, makes the kernel give that range a copy, and so does a
 * write in a forked child. The file is in no directory, and lasts as long as its last mapping.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PH_PAGE_FILE_NAME "phalloc-merged"

/* Returns the descriptor of a new file of `size` zeroes, or minus the error number. */
int ph_page_file_create(size_t size);

bool ph_page_file_write(int file, size_t offset, const void *bytes, size_t size);

/*
 * Replaces a range, to which no thread may be writing, with a private mapping of the file. After a
 * failure the range may be unmapped.
 */
bool ph_page_file_map(int file, size_t offset, void *address, size_t size);

/* Whether the range lies within one mapping. Protecting, locking or advising a part would end that.
 */
bool ph_is_one_mapping(void *address, size_t size);
