#include "tests/shim/support.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>

const size_t sample_sizes[] = {1,
                               8,
                               15,
                               16,
                               17,
                               24,
                               100,
                               128,
                               129,
                               1000,
                               KIB,
                               KIB + 1,
                               4 * KIB,
                               5000,
                               32 * KIB,
                               64 * KIB,
                               64 * KIB + 1,
                               100000,
                               256 * KIB,
                               256 * KIB + 1,
                               MIB,
                               2 * MIB,
                               3 * MIB + 5,
                               0};

__attribute__((weak)) void cfree(void *block);
__attribute__((weak)) void free_sized(void *block, size_t size);
__attribute__((weak)) void free_aligned_sized(void *block, size_t alignment, size_t size);

void free_by(int rare_free, void *block, size_t claimed_size) {
    if (rare_free == BY_CFREE)
        cfree(block);
    else if (rare_free == BY_FREE_SIZED)
        free_sized(block, claimed_size);
    else
        free_aligned_sized(block, 16, claimed_size);
}

size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

bool is_aligned(const void *block, size_t alignment) {
    return is_served(block) && (uintptr_t)block % alignment == 0;
}

bool is_filled(const void *block, size_t size, int byte) {
    const unsigned char *bytes = block;
    return size == 0 || (bytes[0] == (unsigned char)byte && !memcmp(bytes, bytes + 1, size - 1));
}

void *allocate_filled(size_t size, int byte) {
    void *block = malloc(size);
    CHECK(block);
    return memset(block, byte, size);
}

/* Arrays of blocks. */

enum { MAX_BLOCKS = 1 << 20, MANY_FILL = 0xa5 };
static const size_t array_bytes = (MAX_BLOCKS + 1) * sizeof(void *);

static void **new_array(void) {
    void **blocks =
        mmap(NULL, array_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(blocks != MAP_FAILED);
    return blocks;
}

void **allocate_many(size_t count, size_t size) {
    CHECK_AT_MOST(count, MAX_BLOCKS);
    void **blocks = new_array();
    for (size_t i = 0; i < count; i++)
        blocks[i] = allocate_filled(size, MANY_FILL);
    return blocks;
}

void **allocate_until_refused(size_t size, size_t *count) {
    void **blocks = new_array();
    for (*count = 0; errno = 0, (blocks[*count] = malloc(size)) != NULL; ++*count) {
        CHECK_AT_MOST(*count, MAX_BLOCKS - 1);
        memset(blocks[*count], MANY_FILL, size);
    }
    CHECK_EQUAL(errno, ENOMEM);
    return blocks;
}

void free_many(void **blocks) {
    for (void **each = blocks; *each; each++) {
        CHECK(is_filled(*each, 1, MANY_FILL));
        free(*each);
    }
    CHECK(munmap(blocks, array_bytes) == 0);
}

/* Churn. */

struct slot {
    void *block;
    size_t size;
    int fill;
};

/* Each power of two is about as likely as the next up to 4 KiB; one size in 16 goes up to 1 MiB. */
static size_t random_size(unsigned *seed) {
    int bits = rand_r(seed) % 16 ? 3 + rand_r(seed) % 10 : 13 + rand_r(seed) % 8;
    return 1 + (size_t)rand_r(seed) % ((size_t)1 << bits);
}

static void empty_slot(const struct slot *slot) {
    CHECK(is_filled(slot->block, slot->size, slot->fill));
    free(slot->block);
}

static void *replace_block(const struct slot *slot, size_t size, unsigned *seed) {
    enum { BY_REALLOC, BY_CALLOC, BY_MEMALIGN, BY_MALLOC, WAYS };
    int way = rand_r(seed) % WAYS;
    if (way == BY_REALLOC) {
        void *block = realloc(slot->block, size);
        CHECK(block && is_filled(block, size < slot->size ? size : slot->size, slot->fill));
        return block;
    }
    empty_slot(slot);
    if (way == BY_CALLOC) {
        void *block = calloc(1, size);
        CHECK(block && is_filled(block, size, 0));
        return block;
    }
    return way == BY_MEMALIGN ? memalign((size_t)32 << rand_r(seed) % 8, size) : malloc(size);
}

void churn(unsigned steps) {
    struct slot slots[64] = {0}; /* few, for the sake of the smallest stacks */
    unsigned seed = steps;
    for (unsigned step = 0; step < steps; step++) {
        struct slot *slot = &slots[(size_t)rand_r(&seed) % LENGTH(slots)];
        size_t size = random_size(&seed);
        *slot = (struct slot){replace_block(slot, size, &seed), size, 1 + (int)(step % 255)};
        CHECK(is_served(slot->block));
        memset(slot->block, slot->fill, size);
    }
    for (size_t i = 0; i < LENGTH(slots); i++)
        empty_slot(&slots[i]);
}

/* Measures. */

static int saved_standard_error;

void capture_standard_error(void) {
    saved_standard_error = dup(STDERR_FILENO);
    CHECK(dup2(memfd_create("captured", 0), STDERR_FILENO) >= 0);
}

const char *end_capture(void) {
    static char text[4 * KIB];
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    CHECK(dup2(saved_standard_error, STDERR_FILENO) >= 0 && length >= 0);
    text[length] = '\0';
    return text;
}

intmax_t number_after(const char *text, const char *label) {
    const char *place = strstr(text, label);
    CHECK(place);
    return strtoll(place + strlen(label), NULL, 10);
}

intmax_t proc_value(const char *path, const char *field) {
    char text[8 * KIB];
    int descriptor = open(path, O_RDONLY);
    if (descriptor < 0 && errno == ENOENT)
        skip_scenario();
    ssize_t length = read(descriptor, text, sizeof text - 1);
    CHECK(length > 0 && close(descriptor) == 0);
    text[length] = '\0';
    return number_after(text, field);
}

intmax_t status_bytes(const char *field) {
    return proc_value("/proc/self/status", field) * (intmax_t)KIB;
}

intmax_t resident(void) {
    return status_bytes("VmRSS:");
}

intmax_t count_mappings(void) {
    int descriptor = open("/proc/self/maps", O_RDONLY);
    char text[4 * KIB];
    intmax_t lines = 0;
    for (ssize_t length; (length = read(descriptor, text, sizeof text)) > 0;) {
        while (length-- > 0)
            lines += text[length] == '\n';
    }
    CHECK(lines > 0 && close(descriptor) == 0);
    return lines;
}

intmax_t counter(const char *name) {
    uint64_t value;
    CHECK(phalloc_counter(name, &value) == 0);
    return (intmax_t)value;
}

/* Threads and children. */

pthread_t start_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

void *join_thread(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

struct errand {
    void (*function)(void *);
    void *argument;
};
static sem_t errand_done;

static void *run_errand(void *argument) {
    const struct errand *errand = argument;
    errand->function(errand->argument);
    CHECK(sem_post(&errand_done) == 0);
    while (pause() != 0)
        continue;
    return NULL;
}

__attribute__((constructor)) static void prepare_errands(void) {
    CHECK(sem_init(&errand_done, 0, 0) == 0);
}

void run_then_sleep(void (*function)(void *), void *argument) {
    struct errand errand = {function, argument};
    start_thread(run_errand, &errand);
    CHECK(sem_wait(&errand_done) == 0);
}

static void *churn_for_good(void *unused) {
    for (unsigned steps = 100; steps != 0; steps++)
        churn(steps);
    return unused;
}

void start_churning_threads(unsigned count) {
    while (count-- > 0)
        start_thread(churn_for_good, NULL);
}

void check_child_succeeds(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
}

void run_in_child(void (*function)(void)) {
    pid_t child = fork();
    if (child == 0) {
        function();
        _exit(EXIT_SUCCESS);
    }
    check_child_succeeds(child);
}
