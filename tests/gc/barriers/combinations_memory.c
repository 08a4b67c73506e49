/* The places in the address space (combinations.h). */
#include "tests/gc/barriers/combinations.h"

#include <semaphore.h>
#include <signal.h>
#include <ucontext.h>

/* Enough that writes to it are tracked. */
#define AREA_SIZE (384 * KIB)

static void copy_in(void *holder, const struct contents *contents) {
    memcpy(holder, contents->bytes, CONTENTS_SIZE);
}

/* Writes all of an area, and picks a holder in which an unaligned form lies across two pages. */
static void *within(void *area) {
    const uintptr_t middle = (uintptr_t)memset(area, 0, AREA_SIZE) + AREA_SIZE / 2;
    return (char *)(middle - middle % page_size()) - CONTENTS_SIZE / 2 - sizeof(uintptr_t);
}

static void protect(void *holder, int protection) {
    char *first = (char *)holder - (uintptr_t)holder % page_size();
    CHECK(mprotect(first, 2 * page_size(), protection) == 0);
}

static void copy_and_protect(void *holder, const struct contents *contents, int protection) {
    protect(holder, READ_WRITE);
    copy_in(holder, contents);
    protect(holder, protection);
}

static void copy_in_read_only(void *holder, const struct contents *contents) {
    copy_and_protect(holder, contents, PROT_READ);
}

static void copy_in_no_access(void *holder, const struct contents *contents) {
    copy_and_protect(holder, contents, PROT_NONE);
}

MAKER(data) {
    static uintptr_t pieces[PLACE_HOLDERS][CONTENTS_SIZE / sizeof(uintptr_t)] = {{1}};
    return pieces[index];
}

MAKER(bss) {
    static char areas[PLACE_HOLDERS][AREA_SIZE];
    return within(areas[index]);
}

MAKER(program_break) {
    char *area = sbrk(AREA_SIZE);
    OR_SKIP(area != (void *)-1);
    return within(area);
}

MAKER(thread_local_data) {
    static _Thread_local uintptr_t pieces[PLACE_HOLDERS][CONTENTS_SIZE / sizeof(uintptr_t)];
    return pieces[index];
}

/* Between two pages that keep it from joining a larger mapping. */
MAKER(small_mapping) {
    char *page = map(3 * page_size(), PROT_NONE, MAP_PRIVATE, -1) + page_size();
    CHECK(mprotect(page, page_size(), READ_WRITE) == 0);
    return page;
}

MAKER(mapping) {
    return within(map(AREA_SIZE, READ_WRITE, MAP_PRIVATE, -1));
}

MAKER(private_file) {
    return within(map(AREA_SIZE, READ_WRITE, MAP_PRIVATE, new_file(AREA_SIZE)));
}

MAKER(shared_memory) {
    return within(map(AREA_SIZE, READ_WRITE, MAP_SHARED, -1));
}

MAKER(shared_file) {
    return within(map(AREA_SIZE, READ_WRITE, MAP_SHARED, new_file(AREA_SIZE)));
}

static void *unforked(void *area, size_t index) {
    OR_SKIP(madvise(area, AREA_SIZE, index % 2 ? MADV_DONTFORK : MADV_WIPEONFORK) == 0);
    return within(area);
}

MAKER(unforked_mapping) {
    return unforked(map(AREA_SIZE, READ_WRITE, MAP_PRIVATE, -1), index);
}

MAKER(unforked_block) {
    return unforked(valloc(AREA_SIZE), index);
}

static void *after_guard(char *area) {
    memset(area, 0, AREA_SIZE);
    OR_SKIP(madvise(area, page_size(), GUARD_INSTALL) == 0);
    return area + page_size();
}

MAKER(guarded_mapping) {
    return after_guard(map(AREA_SIZE, READ_WRITE, MAP_PRIVATE, -1));
}

MAKER(guarded_block) {
    return after_guard(valloc(AREA_SIZE));
}

/* The last of so many blocks that a write to another holder does not dirty its page. */
static void *apart(void *(*allocate)(size_t size)) {
    void *block = NULL;
    for (size_t total = 0; total < 3 * page_size(); total += CONTENTS_SIZE)
        block = allocate(CONTENTS_SIZE);
    CHECK(block && is_served(block));
    return memset(block, 0, CONTENTS_SIZE);
}

MAKER(small_block) {
    return apart(malloc);
}

MAKER(long_block) {
    return calloc(1, 20 * KIB);
}

MAKER(large_block) {
    return within(valloc(AREA_SIZE));
}

/* The marker leaves out its untouched pages. */
MAKER(sparse_block) {
    return (char *)calloc(1, 2 * MIB) + MIB;
}

MAKER(collectable_block) {
    return apart(phalloc_gc_malloc);
}

MAKER(uncollectable_block) {
    return apart(phalloc_gc_malloc_uncollectable);
}

MAKER(region_block) {
    return phalloc_heap_calloc(phalloc_region_create(), 1, CONTENTS_SIZE);
}

static phalloc_heap *heap;
static void *last_persistent_block;

/* With so little memory, a commit gives up every page that it may. */
MAKER(persistent_block) {
    if (!heap)
        heap = phalloc_open("probe.heap", &(phalloc_open_options){.memory_bytes = 1});
    CHECK(heap);
    return last_persistent_block = within(phalloc_heap_malloc(heap, AREA_SIZE));
}

static void copy_in_and_commit(void *holder, const struct contents *contents) {
    copy_in(holder, contents);
    if (holder == last_persistent_block)
        CHECK(phalloc_commit(heap) == 0);
}

MAKER(added_range) {
    void *block = apart(phalloc_gc_malloc_pointer_free);
    CHECK(phalloc_gc_add_roots(block, CONTENTS_SIZE) == 0);
    return block;
}

/* The marker reads tiny blocks in batches if it has many in hand, and else one by one. */

struct node {
    struct node *next;
    char bytes[CONTENTS_SIZE / FORMS];
};

/* The nodes in use share no page with baits or other holders. */
MAKER(array_of_nodes) {
    const size_t count = 4 * page_size() / sizeof(struct node);
    struct node **nodes = calloc(count, sizeof(struct node *));
    for (size_t number = 0; number < count; number++)
        nodes[number] = calloc(1, sizeof(struct node));
    return nodes + count / 2;
}

static void copy_in_array(void *holder, const struct contents *contents) {
    struct node **nodes = holder;
    for (size_t number = 0; number < FORMS; number++)
        memcpy(nodes[number]->bytes, contents->bytes[number], sizeof *contents->bytes);
}

/* Its last nodes are reached when the marker has finished all else. */
enum { LIST_LENGTH = 10000 };

MAKER(list_of_nodes) {
    struct node *list = NULL;
    for (size_t count = 0; count < LIST_LENGTH; count++) {
        struct node *node = calloc(1, sizeof *node);
        node->next = list;
        list = node;
    }
    return list;
}

static void copy_in_list(void *holder, const struct contents *contents) {
    struct node *node = holder;
    for (size_t left = LIST_LENGTH; left--; node = node->next)
        if (left < FORMS)
            memcpy(node->bytes, contents->bytes[left], sizeof node->bytes);
}

/* Frames that stay live for good. */

static void *offered;
static sem_t is_offered;
static ucontext_t caller, coroutine;

static NOINLINE void offer_frame(void (*wait)(void)) {
    char frame[AREA_SIZE];
    offered = within(frame);
    wait();
    offered = NULL;
}

static void sleep_for_good(void) {
    CHECK(sem_post(&is_offered) == 0);
    for (;;)
        pause();
}

static void *offered_by_thread(void *(*function)(void *)) {
    CHECK(sem_init(&is_offered, 0, 0) == 0);
    start_thread(function, NULL);
    CHECK(sem_wait(&is_offered) == 0);
    return offered;
}

static void *sleep_in_frame(void *unused) {
    offer_frame(sleep_for_good);
    return unused;
}

MAKER(thread_stack) {
    return offered_by_thread(sleep_in_frame);
}

static void *offer_thread_local_data(void *unused) {
    offered = thread_local_data(0);
    sleep_for_good();
    return unused;
}

MAKER(other_threads_data) {
    return offered_by_thread(offer_thread_local_data);
}

static stack_t new_stack(void) {
    return (stack_t){.ss_sp = malloc(2 * AREA_SIZE), .ss_size = 2 * AREA_SIZE};
}

static void handle_by_sleeping(int number) {
    (void)number;
    offer_frame(sleep_for_good);
}

static void *sleep_in_handler(void *unused) {
    const stack_t stack = new_stack();
    const struct sigaction action = {.sa_handler = handle_by_sleeping,
                                     .sa_flags = SA_ONSTACK | SA_NODEFER};
    CHECK(sigaltstack(&stack, NULL) == 0);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    return unused;
}

MAKER(signal_stack) {
    return offered_by_thread(sleep_in_handler);
}

static void yield(void) {
    CHECK(swapcontext(&coroutine, &caller) == 0);
}

static void yield_in_frame(void) {
    offer_frame(yield);
}

MAKER(coroutine_stack) {
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = new_stack();
    makecontext(&coroutine, yield_in_frame, 0);
    CHECK(swapcontext(&caller, &coroutine) == 0);
    return offered;
}

MAKER(own_stack) {
    return within((char *)offered + index * AREA_SIZE);
}

PROBE(every_form_on_the_collecting_threads_stack) {
    char frame[PLACE_HOLDERS * AREA_SIZE];
    offered = frame;
    try_every_form(own_stack, copy_in);
    offered = NULL;
}

PLACE(in_data, data, copy_in)
PLACE(in_bss, bss, copy_in)
PLACE(in_the_program_break, program_break, copy_in)
PLACE(in_thread_local_data, thread_local_data, copy_in)
PLACE(in_another_threads_data, other_threads_data, copy_in)
PLACE(on_another_threads_stack, thread_stack, copy_in)
PLACE(on_a_signal_stack, signal_stack, copy_in)
PLACE(on_a_coroutines_stack, coroutine_stack, copy_in)

PLACE(in_a_small_mapping, small_mapping, copy_in)
PLACE(in_a_tracked_mapping, mapping, copy_in)
PLACE(in_a_read_only_mapping, mapping, copy_in_read_only)
PLACE(in_an_inaccessible_mapping, mapping, copy_in_no_access)
PLACE(in_a_private_copy_of_a_file, private_file, copy_in)
PLACE(in_shared_memory, shared_memory, copy_in)
PLACE(in_inaccessible_shared_memory, shared_memory, copy_in_no_access)
PLACE(in_a_shared_file, shared_file, copy_in)
PLACE(in_a_mapping_that_a_copy_lacks, unforked_mapping, copy_in)
PLACE(in_a_mapping_with_a_guard_page, guarded_mapping, copy_in)

PLACE(in_a_list_of_tiny_blocks, list_of_nodes, copy_in_list)
PLACE(in_an_array_of_tiny_blocks, array_of_nodes, copy_in_array)
PLACE(in_a_small_block, small_block, copy_in)
PLACE(in_a_long_block, long_block, copy_in)
PLACE(in_a_large_block, large_block, copy_in)
PLACE(in_a_sparse_block, sparse_block, copy_in)
PLACE(in_a_read_only_block, large_block, copy_in_read_only)
PLACE(in_an_inaccessible_block, large_block, copy_in_no_access)
PLACE(in_a_block_that_a_copy_lacks, unforked_block, copy_in)
PLACE(in_a_block_with_a_guard_page, guarded_block, copy_in)
PLACE(in_a_collectable_block, collectable_block, copy_in)
PLACE(in_an_uncollectable_block, uncollectable_block, copy_in)
PLACE(in_a_regions_block, region_block, copy_in)
PLACE(in_a_persistent_block, persistent_block, copy_in_and_commit)
PLACE(in_an_added_range, added_range, copy_in)
