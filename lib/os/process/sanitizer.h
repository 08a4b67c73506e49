/*
 * The debugging tools that a process may run under: Valgrind, AddressSanitizer and ThreadSanitizer.
 *
 * The library is not built for them and links none of them. It finds a sanitizer by its symbols,
 * and speaks to Valgrind by its client requests. Without a tool, every function here does nothing.
 */
#pragma once

#include "lib/os/core/compiler.h"
#include "lib/os/core/metadata.h"

/* Whether any of Valgrind's tools runs the process. It knows neither raw clones nor userfaultfd. */
bool ph_is_under_valgrind(void);

bool ph_is_under_memcheck(void);
bool ph_is_under_sanitizer(void);

/* ThreadSanitizer's interceptors crash until it has started, and phalloc starts before it. */
void ph_sanitizer_start_runtime(void);

/*
 * ThreadSanitizer takes nearly all addresses for itself. This returns some that it leaves free, as
 * the other tools do too, or an empty range in a process without it.
 */
enum ph_address_use { PH_FOR_PRIMARY_SPACE, PH_FOR_HEAP_FILES };
struct ph_range ph_sanitizer_addresses(enum ph_address_use use);

/* The tools report any access to poisoned memory. Unpoisoned memory counts as initialised. */
void ph_poison(const void *start, size_t size);
void ph_unpoison(const void *start, size_t size);
bool ph_is_poisoned(const void *address);

/* Unpoisons a new block, whose allocation Memcheck's reports will then show. */
void ph_sanitizer_add_block(const void *block, size_t size, bool zeroed);
/* Ends that, if the block was added. */
void ph_sanitizer_remove_block(const void *block);

/* For ThreadSanitizer, a release at an address happens before every later acquire there. */
void ph_sanitizer_release(const void *address);
void ph_sanitizer_acquire(const void *address);

/* Valgrind would take a switch to a stack that it does not know for a large frame. */
void ph_valgrind_add_stack(const void *start, size_t size);

/* Valgrind reports nothing of this thread between these two. Pairs nest. */
void ph_valgrind_mute(void);
void ph_valgrind_unmute(void);
