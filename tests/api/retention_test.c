/* Retained memory on the real kernel. Tests wait for what should happen, under an alarm. */
#include "tests/api/support.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { PATIENCE_SECONDS = 240, BLOCKS = 48, THREADS = 20 };

static void swing(void) {
    void *blocks[BLOCKS];
    for (size_t index = 0; index < BLOCKS; index++)
        blocks[index] = memset(malloc(MIB), 1, MIB);
    for (size_t index = 0; index < BLOCKS; index++)
        free(blocks[index]);
}

/* The large live block, which is never touched, lets the heap retain the whole swing. */
static void *retain_a_swing(void) {
    void *live = malloc(1024 * MIB);
    /* A kernel with no safe MADV_FREE gets most of each swing back at once. */
    for (int round = 0; round < 8 && counter("heap.retained_bytes") < BLOCKS * MIB; round++)
        swing();
    return live;
}

TEST(light_work_gives_retained_memory_back) {
    void *live = retain_a_swing();
    assert_true(counter("heap.retained_bytes") > 4 * MIB);
    while (counter("heap.retained_bytes") > MIB) {
        free(malloc(64));
        usleep(50000);
    }
    free(live);
}

static sem_t has_worked, may_end;

static void *work_then_sleep(void *unused) {
    for (int round = 0; round < 100; round++)
        for (size_t size = 16; size <= 16384; size *= 2)
            free(memset(malloc(size), 1, size));
    sem_post(&has_worked);
    sem_wait(&may_end);
    return unused;
}

static void require_drains(void (*work)(void)) {
    pthread_t threads[THREADS];
    const uint64_t drains = counter("activity.drains"), own_bytes = MIB / 8;
    for (size_t index = 0; index < THREADS; index++) {
        assert_int_equal(pthread_create(&threads[index], NULL, work_then_sleep, NULL), 0);
        sem_wait(&has_worked);
    }
    assert_true(counter("heap.cached_bytes") > own_bytes);
    while (counter("activity.drains") < drains + THREADS ||
           counter("heap.cached_bytes") > own_bytes) {
        work();
        usleep(50000);
    }
    for (size_t index = 0; index < THREADS; index++)
        sem_post(&may_end);
    for (size_t index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
}

static void trim(void) {
    malloc_trim(0);
}

static void use_one_block(void) {
    free(malloc(16));
}

TEST(a_trim_empties_the_caches_of_sleeping_threads) {
    require_drains(trim);
}

TEST(so_does_another_threads_light_work) {
    malloc_trim(0);
    require_drains(use_one_block);
}

#define GROUP "/sys/fs/cgroup/retention"

static bool write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "we");
    return file && fputs(text, file) >= 0 && fclose(file) == 0;
}

/* Control groups belong to the whole machine, so it must be one that tests/systems has started. */
static bool is_own_machine(void) {
    char name[16] = "";
    FILE *file = fopen("/proc/1/comm", "re");
    return file && fgets(name, sizeof name, file) && fclose(file) == 0 &&
           strcmp(name, "init.sh\n") == 0;
}

/* The retained swing and the mapping do not both fit in the group. */
static int grow_to_the_limit(void) {
    if (!write_file(GROUP "/cgroup.procs", "0"))
        return 1;
    retain_a_swing();
    usleep(200000); /* the heap looks for a shortage eight times a second */
    if (counter("system.shortages"))
        return 2;
    const size_t size = 72 * MIB;
    memset(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size);
    /* The kernel may take the page that phalloc watches last, but it takes that before files'. */
    const char *directory = getenv("TMPDIR");
    const int file =
        open(directory ? directory : "/tmp", O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRUSR);
    static const char zeroes[MIB];
    for (int written = 0; written < 512 && !counter("system.shortages"); written++)
        if (write(file, zeroes, MIB) != MIB || fdatasync(file) != 0)
            return 3;
    return counter("system.shortages") ? 0 : 4;
}

TEST(retained_memory_gives_way_at_a_control_groups_limit) {
    if (!is_own_machine())
        skip();
    assert_true(write_file("/sys/fs/cgroup/cgroup.subtree_control", "+memory"));
    assert_int_equal(mkdir(GROUP, S_IRWXU), 0);
    assert_true(write_file(GROUP "/memory.max", "96M"));
    assert_true(write_file(GROUP "/memory.swap.max", "0"));
    const pid_t child = fork();
    if (!child) {
        execl("/proc/self/exe", "retention_test", "--grow", NULL);
        _exit(EXIT_FAILURE);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(rmdir(GROUP), 0);
    assert_int_equal(status, 0);
}

int main(int count, char **arguments) {
    alarm(PATIENCE_SECONDS);
    if (count > 1 && strcmp(arguments[1], "--grow") == 0)
        return grow_to_the_limit();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(light_work_gives_retained_memory_back),
        cmocka_unit_test(a_trim_empties_the_caches_of_sleeping_threads),
        cmocka_unit_test(so_does_another_threads_light_work),
        cmocka_unit_test(retained_memory_gives_way_at_a_control_groups_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
