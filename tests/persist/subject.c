/* Programs for programs_test.sh, chosen by the first argument. Most run under PHALLOC_PERSIST. */
#include "phalloc.h"
#include "policies/heap/padding.h"
#include "tests/heap/support/require.h"
#include "tests/persist/support/files.h"
#include "tests/persist/support/filter.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void *checked(void *result) {
    if (!result) {
        (void)fprintf(stderr, "%s\n", phalloc_last_error());
        _exit(1);
    }
    return result;
}

/* 0 if the system has no such field. */
static size_t status_of(const char *field) {
    char text[4096] = {0};
    FILE *status = checked(fopen("/proc/self/status", "r"));
    REQUIRE(fread(text, 1, sizeof text - 1, status) > 0 && fclose(status) == 0);
    const char *found = strstr(text, field);
    return found ? strtoul(found + strlen(field), NULL, 10) : 0;
}

static phalloc_heap_statistics statistics(void) {
    phalloc_heap_statistics result;
    REQUIRE(phalloc_heap_get_statistics(checked(phalloc_persistent_heap()), &result) == 0);
    return result;
}

/* In upper case, so that it is found only where this program has put it. */
static char *leave_mark(const char *text) {
    char *mark = checked(strdup(text));
    for (char *at = mark; *at; at++)
        *at = (char)(*at - 'a' + 'A');
    return mark;
}

static char *volatile kept;

/* Prints whether the latest commit, or a snapshot, has the text anywhere. */
static void search(char **arguments) {
    phalloc_heap *heap = checked(phalloc_open(
        arguments[0], &(phalloc_open_options){.flags = PHALLOC_OPEN_READ_ONLY | PHALLOC_OPEN_VERIFY,
                                              .snapshot = arguments[2]}));
    phalloc_heap_statistics found;
    REQUIRE(phalloc_heap_get_statistics(heap, &found) == 0);
    const size_t unmapped = 64 * PH_KIB;
    puts(memmem((char *)found.address + unmapped, ph_excess(found.heap_bytes, unmapped),
                arguments[1], strlen(arguments[1]))
             ? "found"
             : "absent");
}

static void list_snapshots(char **arguments) {
    phalloc_snapshot list[100];
    phalloc_heap *heap = checked(
        phalloc_open(arguments[0], &(phalloc_open_options){.flags = PHALLOC_OPEN_READ_ONLY}));
    for (long index = 0, count = phalloc_snapshots(heap, list, COUNT(list)); index < count; index++)
        printf("%lu\n", list[index].number);
}

static void mark(char **arguments) {
    kept = leave_mark(arguments[0]);
    REQUIRE(phalloc_heap_of(kept) == phalloc_persistent_heap());
    memset(checked(malloc(2 * PH_MIB)), getpid() | 1, 2 * PH_MIB);
}

static void mark_and_sleep(char **arguments) {
    mark(arguments);
    for (;;)
        pause();
}

static void mark_and_end_thread(char **arguments) {
    mark(arguments);
    pthread_exit(NULL);
}

/* The parent leaves by exit, and so commits after the fork. */
static void mark_in_orphan(char **arguments) {
    const pid_t parent = getpid();
    kept = leave_mark(arguments[0]);
    if (fork() != 0)
        return;
    while (getppid() == parent)
        usleep(1000);
    closefrom(3);
    mark(arguments + 1);
}

/* Its mark is spilled and then damaged in the file, where the orphan sees it. */
static void damage_under_orphan(char **arguments) {
    const pid_t parent = getpid();
    /* It has a page to itself, which only the orphan commits again. */
    char *first = leave_mark(arguments[0]);
    const size_t length = strlen(first);
    char *text = kept = memcpy((char *)checked(calloc(2, PH_MIB)) + PH_MIB, first, length + 1);
    explicit_bzero(first, length);
    memset(checked(malloc(16 * PH_MIB)), 1, 16 * PH_MIB);
    while (statistics().spills == 0)
        REQUIRE(phalloc_commit(phalloc_persistent_heap()) == 0);
    const size_t size = (size_t)file_status("heap").st_size;
    char *file = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, open("heap", O_RDWR), 0);
    REQUIRE(file != MAP_FAILED);
    for (char *at = file; (at = memmem(at, size - (size_t)(at - file), text, length)); at++)
        at[length + 1] ^= 1;
    if (fork() != 0)
        mark(arguments + 1);
    while (getppid() == parent)
        usleep(1000);
}

/* Counts its runs under a root, and leaks. It commits if it is given an argument. */
static void count_runs(char **arguments) {
    phalloc_heap *heap = checked(phalloc_persistent_heap());
    long **runs = phalloc_root_get(heap, "runs");
    if (!runs) {
        runs = checked(malloc(sizeof *runs));
        *runs = checked(calloc(1, sizeof **runs));
    }
    phalloc_gc_collect();
    for (int count = 0; count < 2000; count++)
        memset(checked(malloc(count % 2 ? 1000 : 8)), 0x11, 8);
    printf("%ld\n", ++**runs);
    REQUIRE(phalloc_root_set(heap, "runs", runs) == 0);
    REQUIRE(!arguments[0] || phalloc_commit(heap) == 0);
}

/* No other block has this class, so nothing else changes its span. */
enum { PADDED_SIZE = 40000 };

static void point_to_last_byte(char **holder, size_t size) {
    *holder += size - 1;
    **holder = 'z';
}

/* With an argument, only the last byte of its padding stays pointed to. */
static void leave_padded_block(char **arguments) {
    phalloc_heap *heap = checked(phalloc_persistent_heap());
    char **holder = checked(malloc(sizeof *holder));
    kept = *holder = checked(malloc(PADDED_SIZE));
    const size_t size = malloc_usable_size(*holder);
    if (arguments[0])
        point_to_last_byte(holder, size + PH_END_PADDING + ph_lead(size));
    printf("%zu\n", size);
    REQUIRE(phalloc_root_set(heap, "holder", holder) == 0 && phalloc_commit(heap) == 0);
}

/* Without the collector the block has no padding. Only its last byte stays pointed to. */
static void grow_into_padding(char **arguments) {
    phalloc_heap *heap = checked(phalloc_open(arguments[0], NULL));
    char **holder = checked(phalloc_root_get(heap, "holder"));
    const size_t size = malloc_usable_size(*holder);
    REQUIRE(realloc(*holder, size) == *holder);
    point_to_last_byte(holder, size);
    printf("%zu\n", size);
    REQUIRE(phalloc_close(heap) == 0);
}

/* Collects the file, or else its own heap, and then reuses whatever has been freed. */
static void print_last_byte(char **arguments) {
    phalloc_heap *heap =
        checked(arguments[0] ? phalloc_open(arguments[0], NULL) : phalloc_persistent_heap());
    if (arguments[0]) {
        REQUIRE(phalloc_heap_gc_begin(heap, NULL) == 0);
        for (int more = 1; more;)
            REQUIRE((more = phalloc_heap_gc_work(heap, PH_MILLISECOND)) >= 0);
    } else {
        phalloc_gc_collect();
    }
    for (int count = 0; count < 100; count++) {
        void *block = checked(phalloc_heap_malloc(heap, PADDED_SIZE));
        memset(block, 'x', malloc_usable_size(block));
    }
    printf("%c\n", **(char **)phalloc_root_get(heap, "holder"));
}

struct link {
    struct link *next;
    size_t number;
    char rest[1000];
};

/* So many links are half as much again as the tests' PHALLOC_PERSIST_MEMORY. */
enum { PAST_BUDGET = 12 * 1024 };

/* Without ptrace nothing is spilled until the background thread has found that it must end. */
static void await_background_thread(void) {
    while (statistics().spills == 0 && status_of("Threads:") > 1)
        usleep(1000);
}

/* Builds a list of so many MiB among as much garbage. Prints its greatest anonymous MiB. */
static void outgrow_memory(char **arguments) {
    const size_t count = strtoul(arguments[0], NULL, 10) * PH_KIB;
    struct link **index = checked(malloc(count * sizeof(struct link *))), *first = NULL;
    char *guarded = checked(aligned_alloc(64 * PH_KIB, 64 * PH_KIB));
    REQUIRE(mprotect(memset(guarded, 7, 64 * PH_KIB), 64 * PH_KIB, PROT_NONE) == 0);
    size_t most = 0;
    for (size_t number = 0; number < count; number++) {
        struct link *link = checked(malloc(sizeof *link));
        *link = (struct link){number % 2 ? first : NULL, number, {0}};
        if (number % 2)
            first = link;
        else
            index[number] = link;
        if (arguments[1])
            memset(checked(malloc(sizeof *link)), 0xee, sizeof *link);
        if (number % 256 == 0)
            most = ph_max(most, status_of("RssAnon:") / 1024);
        if (number == PAST_BUDGET)
            await_background_thread();
    }
    for (size_t number = count; number; number -= 2, first = first->next)
        REQUIRE(first && first->number == number - 1 && index[number - 2]->number == number - 2);
    REQUIRE(mprotect(guarded, 64 * PH_KIB, PROT_READ) == 0 && guarded[100] == 7);
    REQUIRE(statistics().spills > 0);
    printf("%zu\n", most);
}

/* No page can then be read safely, which must not pass for its being empty. */
static void use_up_descriptors(char **arguments) {
    mark(arguments);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0);
    REQUIRE(phalloc_commit(phalloc_persistent_heap()) == -1 && errno == EFAULT);
    _exit(0);
}

/* Runs another program. */
static void without_ptrace(char **arguments) {
    if (!forbid_call(SYS_ptrace))
        _exit(77);
    execvp(arguments[0], arguments);
    abort();
}

/* No allocation comes after the block's, so only the background thread can spill. */
static void fill_one_block(char **arguments) {
    const size_t size = strtoul(arguments[0], NULL, 10) * PH_MIB;
    char *block = checked(malloc(size));
    for (size_t at = 0; at < size; at += 4096)
        block[at] = (char)(at / 4096);
    while (statistics().spills == 0)
        usleep(1000);
    for (size_t at = 0; at < size; at += 4096)
        REQUIRE(block[at] == (char)(at / 4096));
}

/* The heap of version1.heap.gz. A child keeps its last commit in the log. */
static void write_sample(char **arguments) {
    phalloc_heap *heap = checked(
        phalloc_open(arguments[0], &(phalloc_open_options){.address = (void *)0x3000000000}));
    char **texts = checked(phalloc_heap_calloc(heap, 3, sizeof *texts));
    const size_t sizes[] = {16, 5000, 300000};
    REQUIRE(phalloc_root_set(heap, "texts", texts) == 0);
    for (size_t index = 0; index < COUNT(sizes); index++) {
        texts[index] = checked(phalloc_heap_calloc(heap, 1, sizes[index]));
        for (size_t older = 0; older <= index; older++)
            (void)snprintf(texts[older], sizes[0], "%zu.%zu", index, older);
        if (index == 0)
            REQUIRE(phalloc_snapshot_keep(heap, "first") > 0);
        if (index == 1) {
            REQUIRE(phalloc_close(heap) == 0);
            heap = checked(phalloc_open(arguments[0], NULL));
            if (fork() == 0)
                _exit((int)sleep(1));
        }
    }
    REQUIRE(phalloc_close(heap) == 0 && wait(NULL) > 0);
}

/* Prints its texts, and unless it is a snapshot moves them. */
static void read_sample(char **arguments) {
    phalloc_heap *heap =
        checked(phalloc_open(arguments[0], &(phalloc_open_options){.flags = PHALLOC_OPEN_VERIFY,
                                                                   .snapshot = arguments[1]}));
    char **texts = checked(phalloc_root_get(heap, "texts"));
    for (size_t index = 0; index < 3 && texts[index]; index++) {
        printf("%s ", texts[index]);
        if (!arguments[1])
            texts[index] = checked(realloc(texts[index], 700));
    }
    REQUIRE(phalloc_close(heap) == 0);
}

static void print_mib_on_disk(char **arguments) {
    printf("%zu\n", (bytes_on_disk(arguments[0]) + PH_MIB - 1) / PH_MIB);
}

int main(int count, char **arguments) {
#define PROGRAM(name) \
    { #name, name }
    static const struct {
        const char *name;
        void (*run)(char **arguments);
    } programs[] = {
        PROGRAM(search),
        PROGRAM(list_snapshots),
        PROGRAM(mark),
        PROGRAM(mark_and_sleep),
        PROGRAM(mark_and_end_thread),
        PROGRAM(mark_in_orphan),
        PROGRAM(damage_under_orphan),
        PROGRAM(count_runs),
        PROGRAM(outgrow_memory),
        PROGRAM(fill_one_block),
        PROGRAM(write_sample),
        PROGRAM(read_sample),
        PROGRAM(without_ptrace),
        PROGRAM(use_up_descriptors),
        PROGRAM(leave_padded_block),
        PROGRAM(grow_into_padding),
        PROGRAM(print_last_byte),
        PROGRAM(print_mib_on_disk),
    };
    for (size_t index = 0; count > 1 && index < COUNT(programs); index++) {
        if (strcmp(arguments[1], programs[index].name) == 0) {
            programs[index].run(arguments + 2);
            return 0;
        }
    }
    return 2;
}
