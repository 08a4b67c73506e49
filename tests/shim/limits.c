/* Resource limits, locked memory and a crowded address space. */
#include "tests/shim/support.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

static const size_t room = 64 * MIB;

/* Returns the limit that was in force. */
static rlim_t set_limit(unsigned resource, rlim_t value) {
    struct rlimit limit;
    CHECK(getrlimit(resource, &limit) == 0);
    if (setrlimit(resource, &(struct rlimit){value, limit.rlim_max}) != 0)
        skip_scenario();
    return limit.rlim_cur;
}

static rlim_t leave_room(unsigned resource, size_t bytes) {
    return set_limit(resource,
                     (rlim_t)status_bytes(resource == RLIMIT_AS ? "VmSize:" : "VmData:") + bytes);
}

static void limit_address_space(void) {
    leave_room(RLIMIT_AS, room);
}

static void limit_data(void) {
    leave_room(RLIMIT_DATA, room);
}

/* What is freed in one size must serve for any other. */
static void check_refusal_and_recovery(void) {
    static const size_t sizes[] = {200, 8 * MIB, 40 * KIB, 300 * KIB, 200};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        size_t count;
        void **blocks = allocate_until_refused(sizes[i], &count);
        CHECK_BETWEEN(count * sizes[i], room / 2, room + room / 4);
        CHECK_NO_MEMORY(realloc(blocks[0], room));
        free_many(blocks);
        /* glibc keeps its address space until asked, and the list of blocks needs some. */
        if (!under_phalloc())
            malloc_trim(0);
    }
    churn(1000);
}

SCENARIO(ulimit_v_set_after_start, BOTH) {
    limit_address_space();
    check_refusal_and_recovery();
}

SCENARIO(ulimit_v_set_before_start, BOTH) {
    restart_after(limit_address_space);
    check_refusal_and_recovery();
}

/* This limit counts what strict overcommit does: private writable mappings. */
SCENARIO(ulimit_d_set_after_start, BOTH) {
    limit_data();
    check_refusal_and_recovery();
}

SCENARIO(ulimit_d_set_before_start, BOTH) {
    restart_after(limit_data);
    check_refusal_and_recovery();
}

static size_t bytes_left;

static void *try_every_kind_of_call(void *unused) {
    void *kept = NULL;
    size_t kept_size = 0;
    rlim_t old_limit = leave_room(RLIMIT_DATA, bytes_left);
    FOR_EACH_SIZE(size) {
        errno = 0;
        CHECK(calloc(1, size) || errno == ENOMEM);
        CHECK(memalign(MIB, size) || errno == ENOMEM);
        void *grown = realloc(kept, size);
        CHECK(is_filled(grown ? grown : kept, kept_size, 6));
        if (grown)
            kept = memset(grown, 6, kept_size = size);
    }
    set_limit(RLIMIT_DATA, old_limit);
    free(kept);
    churn(100);
    return unused;
}

static void try_in_a_new_thread(void) {
    join_thread(start_thread(try_every_kind_of_call, NULL));
}

SCENARIO(mmap_may_fail_at_any_point, BOTH) {
    for (bytes_left = 0; bytes_left < room; bytes_left += 4 * KIB + bytes_left / 16)
        run_in_child(try_in_a_new_thread);
}

static void check_freed_memory_is_zeroed(size_t size, size_t count) {
    malloc_trim(0);
    while (count-- > 0)
        CHECK(is_filled(calloc(1, size), size, 0));
}

SCENARIO(mlockall_locks_little_and_calloc_still_zeroes, BOTH) {
    /* Skip unless this user may lock as much as the scenario needs. */
    void *trial = mmap(NULL, 4 * room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
    if (trial == MAP_FAILED || munmap(trial, 4 * room) != 0 ||
        mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        skip_scenario();
    churn(1000);
    CHECK_AT_MOST(resident(), room);
    for (size_t size = KIB; size <= MIB; size *= 32) {
        free_many(allocate_many(16 * MIB / size, size));
        check_freed_memory_is_zeroed(size, 16 * MIB / size);
    }
}

SCENARIO(calloc_zeroes_pages_that_were_freed_while_locked, BOTH) {
    for (size_t size = 32 * KIB; size <= 16 * MIB; size *= 8) {
        void **blocks = allocate_many(4, size);
        for (char **each = (char **)blocks; *each; each++) {
            if (mlock(*each + size / 2, 1) != 0)
                skip_scenario();
        }
        free_many(blocks);
        check_freed_memory_is_zeroed(size, 4);
    }
}

/* A mapping for each block, or for each hole, would make thousands. */
SCENARIO(mappings_stay_few, NO_CONTROL) {
    static char *blocks[8000];
    intmax_t before = count_mappings();
    for (size_t i = 0; i < LENGTH(blocks); i++) {
        blocks[i] = malloc(i % 4 < 2 ? 300 * KIB : 100 * KIB);
        blocks[i][0] = 1;
    }
    for (size_t i = 0; i < LENGTH(blocks); i += 2)
        free(blocks[i]);
    malloc_trim(0);
    CHECK_AT_MOST(count_mappings() - before, 200);

    for (size_t i = 1; i < LENGTH(blocks) / 2; i += 4)
        CHECK((blocks[i] = realloc(blocks[i], MIB)) != NULL);
    CHECK_AT_MOST(count_mappings() - before, 200);
}

/* A core dump holds the private writable mappings. */
SCENARIO(a_core_dump_would_be_near_the_live_size, BOTH) {
    intmax_t before = status_bytes("VmData:");
    CHECK_AT_MOST(before, 32 * MIB);
    allocate_many(room / KIB, KIB);
    CHECK_AT_MOST(status_bytes("VmData:") - before, 2 * room);
}

/* Maps a page at the first free address beyond the block, going up or down. */
static char *map_in_the_way(const void *block, intptr_t step) {
    for (uintptr_t address = (uintptr_t)block & -page_size();; address += (uintptr_t)step) {
        char *page = mmap((void *)address, page_size(), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        if (page != MAP_FAILED)
            return memset(page, 0x77, page_size());
        CHECK_EQUAL(errno, EEXIST);
    }
}

SCENARIO(the_heap_steps_over_a_foreign_mapping, NO_CONTROL) {
    char *obstacles[12];
    size_t size = MIB;
    char *growing = allocate_filled(size, 4);
    for (size_t i = 0; i < LENGTH(obstacles); i += 2) {
        obstacles[i] = map_in_the_way(growing, (intptr_t)page_size());
        obstacles[i + 1] = map_in_the_way(growing, -(intptr_t)page_size());
        growing = realloc(growing, 2 * size);
        CHECK(is_served(growing) && is_filled(growing, size, 4));
        memset(growing, 4, size *= 2);
        free_many(allocate_many(size / KIB, KIB));
    }
    free(growing);
    malloc_trim(0);
    churn(2000);
    for (size_t i = 0; i < LENGTH(obstacles); i++)
        CHECK(is_filled(obstacles[i], page_size(), 0x77) && !phalloc_owns(obstacles[i]));
}

static intmax_t huge_bytes_in_a_dense_heap(void) {
    void **blocks = allocate_many(room / 256, 256);
    intmax_t huge = proc_value("/proc/self/smaps_rollup", "AnonHugePages:");
    churn(2000);
    intmax_t peak = resident();
    free_many(blocks);
    CHECK_AT_MOST(resident(), peak - (intmax_t)room / 2);
    return huge;
}

SCENARIO_WITH(huge_pages_can_be_refused, NO_CONTROL, "PHALLOC_HUGE_PAGES=never", NULL) {
    intmax_t before = proc_value("/proc/self/smaps_rollup", "AnonHugePages:");
    /* The list of blocks is not the heap's, and may get one where they are always on. */
    CHECK_AT_MOST(huge_bytes_in_a_dense_heap() - before, 4 * MIB / KIB);
    CHECK_EQUAL(counter("system.huge_page_bytes"), 0);
}

SCENARIO_WITH(huge_pages_are_returned_too, NO_CONTROL, "PHALLOC_HUGE_PAGES=always", NULL) {
    huge_bytes_in_a_dense_heap();
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0)
        skip_scenario();
    CHECK(counter("system.huge_page_bytes") > 0);
}

SCENARIO(a_program_may_close_and_reuse_every_descriptor, BOTH) {
    churn(1000);
    closefrom(0);
    int file = memfd_create("reused", 0);
    for (int i = 0; i < 64; i++)
        CHECK(dup(file) > 0);
    free_many(allocate_many(room / KIB, KIB));
    churn(1000);
    CHECK(lseek(file, 0, SEEK_END) == 0 && dup(file) == 65);
}
