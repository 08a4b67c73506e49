/*
 * Anonymous memory. Addresses and sizes are multiples of the page size. Nothing here allocates or
 * changes errno, and it uses only mmap, munmap, mremap, mprotect, madvise, futex and clock_gettime.
 *
 * New mappings refuse huge pages until asked, whatever the system's default, so the kernel never
 * inflates a sparse range, nor makes released pages resident again.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

size_t ph_page_size(void);

/* Returns the power of two at which this process's addresses end. */
uintptr_t ph_address_space_end(void);

/* Returns a number that differs between processes as far as the kernel randomises addresses. */
uint64_t ph_address_entropy(void);

enum ph_map_result { PH_MAPPED, PH_MAP_OCCUPIED, PH_MAP_FAILED };

/* Maps zeroed memory at any address. Returns NULL on failure. */
void *ph_map(size_t size);
/* Like ph_map, but forked copies of the process share the memory. */
void *ph_map_shared(size_t size);
/* Maps zeroed memory at `address`, unless something is there. */
enum ph_map_result ph_map_at(void *address, size_t size);
/* Like ph_map_at, but the size may exceed what the system could ever supply. */
enum ph_map_result ph_map_unreserved_at(void *address, size_t size);
/* Replaces our own memory with zeroes. After a failure the range may or may not be mapped. */
bool ph_map_over(void *address, size_t size);
/* Like ph_map_over, but reserves no swap. Returns 0 or an errno value. */
int ph_map_unreserved_over(void *address, size_t size);
bool ph_unmap(void *address, size_t size);

/*
 * Moves pages to the start of a longer range, whose rest is then zero, and unmaps `from`. After a
 * failure `from` is intact but `to` may be unmapped. It fails if `from` lies in several mappings;
 * with equal sizes Linux would move those one by one, and not undo that if one of them failed.
 */
bool ph_remap(void *from, size_t size, void *to, size_t larger_size);

/* Grows a mapping from ph_map, which may move. On failure returns NULL and changes nothing. */
void *ph_enlarge(void *address, size_t size, size_t larger_size);

/* Returns pages to the system. They read as zero after a success; locked pages make it fail. */
bool ph_release_pages(void *address, size_t size);

/* Lets the system take the pages when it needs to. Until it is written, each may turn to zeroes. */
bool ph_release_pages_lazily(void *address, size_t size);

/* Whether pages that were released lazily are safe to hand out again. Before Linux 5.18, no. */
bool ph_lazy_pages_are_reusable(void);

/* Faults pages in with one call, which is cheaper than touching them. It changes no data. */
bool ph_populate(void *address, size_t size);

bool ph_forbid_writes(void *address, size_t size);
bool ph_allow_writes(void *address, size_t size);

/* Sets whether later faults may take huge pages. Existing huge pages stay. */
bool ph_allow_huge_pages(void *address, size_t size, bool allow);

/*
 * Splits the huge page at an address, if there is one. From Linux 6.12 that frees each of its small
 * pages that holds only zeroes. It changes no data, even if other threads are writing there.
 */
bool ph_split_huge_page(void *address);

/*
 * Whether any of a sample of the words in the 4 KiB page of an address is not zero. The sample
 * starts at the address, which must be a multiple of 4. Safe anywhere.
 */
bool ph_seems_written(const void *address);

/*
 * Makes a page resident, and returns whether it seems to have been so already. The shared zero page
 * does not count. Always false before Linux 5.14. It changes no data, and is safe anywhere.
 */
bool ph_seemed_resident(void *page);
