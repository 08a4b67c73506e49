/* contract bdwgc|phalloc [PROBE]: runs the tests, or a probe that needs a process to itself. */
#include "tests/libgc/contract.h"

#include <dlfcn.h>
#include <phalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool under_phalloc;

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

static void *print_trust_in_stacks(void *unused) {
    __typeof__(phalloc_gc_get_settings) *get = dlsym(RTLD_DEFAULT, "phalloc_gc_get_settings");
    phalloc_gc_settings settings;
    get(&settings);
    printf("%d", settings.plain_stacks);
    return unused;
}

static void probe(const char *name) {
    if (strcmp(name, "assigned-divisor") == 0) {
        GC_free_space_divisor = 30;
        GC_INIT();
    } else if (strcmp(name, "expanded") == 0) {
        GC_expand_hp(400 * MIB);
    } else if (strcmp(name, "stray-pointer") == 0) {
        char *block = GC_malloc(100);
        GC_same_obj(block + 1000, block);
    }
    if (strcmp(name, "granted") == 0)
        print_megabytes_granted();
    else if (strcmp(name, "stacks") == 0)
        GC_do_blocking(print_trust_in_stacks, print_trust_in_stacks(NULL));
    else
        print_cycles();
}

int main(int count, char **arguments) {
    under_phalloc = dlsym(RTLD_DEFAULT, "phalloc_version") != NULL;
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
    return run_block_tests() + run_lifetime_tests() + run_thread_tests() != 0;
}
