/* contract bdwgc|phalloc [PROBE]: runs the tests, or a probe that needs a process to itself. */
#include "tests/libgc/contract.h"

#include <dlfcn.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

bool under_phalloc, traces_malloc, searches_everywhere;

static const char witness_text[40] = "nobody has reclaimed this block";

void *new_witness(void) {
    return memcpy(GC_malloc_atomic(sizeof witness_text), witness_text, sizeof witness_text);
}

bool is_intact(const void *witness) {
    return memcmp(witness, witness_text, sizeof witness_text) == 0;
}

void allocate_garbage(size_t bytes) {
    for (size_t done = 0; done < bytes; done += 1000)
        GC_malloc_atomic(1000);
}

void collect_and_reuse(void) {
    GC_word before = GC_get_gc_no();
    GC_gcollect();
    assert_true(GC_get_gc_no() > before);
    for (int index = 0; index < 10 * CROWD; index++)
        memset(GC_malloc_atomic(sizeof witness_text), 1, sizeof witness_text);
}

void allocate_until_a_cycle(void) {
    GC_word before = GC_get_gc_no();
    for (int megabytes = 0; GC_get_gc_no() == before; megabytes++) {
        assert_true(megabytes < 1000);
        allocate_garbage(MIB);
    }
}

void **new_table(void) {
    return memset(GC_malloc_atomic(CROWD * sizeof(void *)), 0, CROWD * sizeof(void *));
}

int cleared(void *const *table) {
    int total = 0;
    for (int index = 0; index < CROWD; index++)
        total += table[index] == NULL;
    return total;
}

void **fill_watched(void *place, size_t step) {
    void **table = new_table();
    for (size_t index = 0; index < CROWD; index++) {
        void *block = table[index] = ((void *volatile *)place)[index * step] = new_witness();
        GC_general_register_disappearing_link(&table[index], block);
    }
    return table;
}

/* With a barrier, the first cycle may still start from the roots that the last one found. */
void assert_fate(void *const *table, bool is_kept) {
    GC_gcollect();
    GC_gcollect();
    assert_in_range(cleared(table), is_kept ? 0 : MOST, is_kept ? 0 : CROWD);
}

/* The probes never call GC_init, as some programs do not. */
static void print_cycles(void) {
    void *volatile live = GC_malloc_atomic(24 * MIB);
    GC_word before = GC_get_gc_no();
    allocate_garbage(100 * MIB);
    printf("%lu\n", GC_get_gc_no() - before);
    GC_reachable_here(live);
}

static void print_megabytes_granted(void) {
    static void *volatile blocks[200];
    int count = 0;
    while (count < 200 && (blocks[count] = GC_malloc_atomic(MIB)) != NULL)
        count++;
    printf("%d\n", count);
}

/* Programs that turn this off add no byte for a pointer past the end. */
static void print_size_of_pair(void) {
    GC_set_all_interior_pointers(0);
    GC_INIT();
    printf("%zu\n", GC_size(GC_malloc(2 * sizeof(void *))));
}

static void *wait_for_ever(void *unused) {
    for (;;)
        pause();
    return unused;
}

/* Leaves a request in flight. Exits with 77 if the system has no io_uring. */
static void start_ring(void) {
    struct io_uring_params parameters = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &parameters);
    if (ring < 0)
        exit(77);
    char *queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, sizeof *request, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    static const struct __kernel_timespec hour = {.tv_sec = 3600};
    *request =
        (struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT, .addr = (uintptr_t)&hour, .len = 1};
    *(volatile unsigned *)(queue + parameters.sq_off.tail) = 1;
    assert_int_equal(syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0), 1);
}

/* Exits with 77 if it has none to drop. */
static void drop_privileges(void) {
    pthread_t thread;
    if (setuid(65534) != 0)
        exit(77);
    assert_int_equal(pthread_create(&thread, NULL, wait_for_ever, NULL), 0);
}

static void probe(const char *name) {
    if (strcmp(name, "assigned-divisor") == 0) {
        GC_free_space_divisor = 30;
        GC_INIT();
    } else if (strcmp(name, "expanded") == 0) {
        GC_expand_hp(400 * MIB);
    } else if (strcmp(name, "ring") == 0) {
        start_ring();
    } else if (strcmp(name, "setuid") == 0) {
        drop_privileges();
    } else if (strcmp(name, "stray-pointer") == 0) {
        char *block = GC_malloc(100);
        GC_same_obj(block + 1000, block);
    }
    if (strcmp(name, "granted") == 0)
        print_megabytes_granted();
    else if (strcmp(name, "pair") == 0)
        print_size_of_pair();
    else
        print_cycles();
}

int main(int count, char **arguments) {
    under_phalloc = dlsym(RTLD_DEFAULT, "phalloc_version") != NULL;
    traces_malloc = getenv("PHALLOC_GC") != NULL;
    searches_everywhere = traces_malloc || getenv("PHALLOC_GC_ROOTS") != NULL;
    if (count < 2 || strcmp(arguments[1], under_phalloc ? "phalloc" : "bdwgc") != 0) {
        (void)fputs("this is not the collector that was named\n", stderr);
        return EXIT_FAILURE;
    }
    if (count > 2) {
        probe(arguments[2]);
        return EXIT_SUCCESS;
    }
    GC_set_handle_fork(1);
    GC_INIT();
    int failures = run_block_tests() + run_root_tests() + run_kind_tests() + run_thread_tests();
    failures += run_lifetime_tests();
    return failures + run_callback_tests() != 0;
}
