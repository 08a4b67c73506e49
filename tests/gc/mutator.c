/*
 * Threads that rewire random graphs while cycles run, and never tell the collector anything.
 *
 *     mutator malloc|api THREADS MEGABYTES
 *
 * Each node records what it points to, so a walk from the roots knows exactly what it must find. A
 * node that was reclaimed shows as poison, or as a node with another serial number.
 */
#include "tests/heap/support/choices.h"

#include <err.h>
#include <phalloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { ROOTS = 500, MAX_THREADS = 8, LINKS = 3, GENERATIONS = 6 };

struct link {
    struct node *node;
    uint64_t serial;
};

/* It never changes once it is built, so threads can share it. It links only to lower generations.
 */
struct node {
    uint64_t serial;
    size_t generation, text_size;
    unsigned char *text;
    struct link links[LINKS];
};

static bool uses_api;
static size_t bytes_per_thread;
static _Atomic(struct node *) mailbox;

static void *checked(void *block) {
    if (!block || !phalloc_owns(block))
        errx(EXIT_FAILURE, "phalloc gave no block");
    return block;
}

static void check(struct link link) {
    const struct node *node = link.node;
    if (!node)
        return;
    const unsigned char letter = (unsigned char)(link.serial % 100);
    if (node->serial != link.serial || node->text[0] != letter ||
        memcmp(node->text, node->text + 1, node->text_size - 1) != 0)
        errx(EXIT_FAILURE, "a reachable node at %p was reclaimed", (const void *)node);
    for (size_t index = 0; index < LINKS; index++)
        check(node->links[index]);
}

/* Some texts grow by realloc, and some replace one that is freed. */
static unsigned char *make_text(struct choices *choices, size_t size) {
    void *(*const allocate)(size_t) = uses_api ? phalloc_gc_malloc_pointer_free : malloc;
    if (one_in(choices, 4))
        free(checked(allocate(size)));
    return checked(one_in(choices, 4) ? realloc(checked(allocate(size / 3)), size)
                                      : allocate(size));
}

static struct link make_node(struct choices *choices, const struct link *roots) {
    struct node *node = checked(uses_api ? phalloc_gc_malloc(sizeof *node) : malloc(sizeof *node));
    *node = (struct node){
        .serial = choose(choices, SIZE_MAX),
        .generation = choose(choices, GENERATIONS),
        .text_size = 1 + choose(choices, one_in(choices, 3000) ? 600000 : 300),
    };
    node->text =
        memset(make_text(choices, node->text_size), (int)(node->serial % 100), node->text_size);
    for (size_t index = 0; index < LINKS; index++) {
        const struct link link = roots[choose(choices, ROOTS)];
        if (link.node && link.node->generation < node->generation)
            node->links[index] = link;
    }
    return (struct link){node, node->serial};
}

static void *mutate(void *seed) {
    struct choices choices = {.seed = (uintptr_t)seed << 32};
    struct link roots[ROOTS] = {0};
    for (size_t bytes = 0; bytes < bytes_per_thread;) {
        struct link link = make_node(&choices, roots);
        bytes += sizeof *link.node + link.node->text_size;
        if (one_in(&choices, 8) && (link.node = atomic_exchange(&mailbox, link.node)))
            link.serial = link.node->serial;
        struct link *root = &roots[choose(&choices, ROOTS)];
        check(*root);
        *root = link;
    }
    for (size_t index = 0; index < ROOTS; index++)
        check(roots[index]);
    return NULL;
}

int main(int count, char **arguments) {
    const size_t threads = count == 4 ? strtoul(arguments[2], NULL, 10) : 0;
    if (threads < 1 || threads > MAX_THREADS)
        errx(EXIT_FAILURE, "usage: mutator malloc|api THREADS MEGABYTES");
    uses_api = strcmp(arguments[1], "api") == 0;
    bytes_per_thread = (strtoul(arguments[3], NULL, 10) << 20) / threads;
    pthread_t others[MAX_THREADS];
    for (size_t index = 1; index < threads; index++)
        if (pthread_create(&others[index], NULL, mutate, (void *)index) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    mutate(NULL);
    for (size_t index = 1; index < threads; index++)
        pthread_join(others[index], NULL);
    return EXIT_SUCCESS;
}
