/* The only pointer is somewhere in the address space. */
#include "tests/gc/roots/places.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#define TIB (1024 * GIB)

PROBE(nowhere) {
    FOR_EACH_SIZE(size) {
        const struct bait bait = lay_bait(size, hide_nowhere);
        CHECK_RECLAIMED(bait);
    }
}

PROBE(globals) {
    static void *zeroed, *initialised = &zeroed;
    probe_at(&zeroed);
    probe_at(&initialised);
}

PROBE(program_break) {
    char *start = sbrk(64);
    OR_SKIP(start != (void *)-1);
    probe_at(start + 8);
}

PROBE(thread_local_variable) {
    static _Thread_local void *variable;
    probe_at(&variable);
}

static pthread_key_t key;

static void hide_under_key(void *block) {
    CHECK(pthread_setspecific(key, block) == 0);
}

static void clear_key(void) {
    hide_under_key(NULL);
}

PROBE(thread_keys) {
    /* glibc keeps the first 32 in the thread's record, and the rest in blocks. */
    for (int i = 0; i < 40; i++) {
        CHECK(pthread_key_create(&key, NULL) == 0);
        if (i % 39 == 0)
            probe(hide_under_key, clear_key);
    }
}

static void probe_every_protection(char *page) {
    static const int protections[] = {PROT_READ, PROT_NONE, PROT_WRITE, READ_WRITE};
    for (size_t i = 0; i < LENGTH(protections); i++)
        probe_protected(page + 24, protections[i]);
}

PROBE(anonymous_memory) {
    char *page = map(page_size(), READ_WRITE, MAP_PRIVATE, -1);
    probe_every_protection(page);
    probe_at(page + page_size() - sizeof(void *));
}

PROBE(private_copy_of_a_file) {
    probe_every_protection(map(page_size(), READ_WRITE, MAP_PRIVATE, new_file(page_size())));
}

PROBE(shared_memory) {
    probe_every_protection(map(page_size(), READ_WRITE, MAP_SHARED, -1));
}

PROBE(system_v_shared_memory) {
    const int segment = shmget(IPC_PRIVATE, page_size(), 0600);
    OR_SKIP(segment >= 0);
    char *page = shmat(segment, NULL, 0);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && page != (void *)-1);
    probe_at(page);
}

static int file;

static void hide_in_file(void *block) {
    CHECK(pwrite(file, &block, sizeof block, (off_t)(5 * page_size())) == sizeof block);
    CHECK(fdatasync(file) == 0 && posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
}

static void wipe_file(void) {
    hide_in_file(NULL);
}

PROBE(shared_pages_that_are_not_resident) {
    const int files[] = {new_file(0), memfd_create("probe", 0)};
    for (size_t i = 0; i < LENGTH(files); i++) {
        /* The mapping goes on past the file's end. */
        file = files[i];
        map(16 * page_size(), READ_WRITE, MAP_SHARED, file);
        probe(hide_in_file, wipe_file);
    }
}

PROBE(small_file_in_a_vast_shared_mapping) {
    char name[] = "probe-XXXXXX";
    file = mkstemp(name);
    map(TIB, READ_WRITE, MAP_SHARED, file);
    if (access("/proc/self/pagemap", F_OK) == 0)
        probe(hide_in_file, wipe_file);
    else
        check_refusal("shared mapping");
    CHECK(unlink(name) == 0);
}

static char *map_named_file(size_t size) {
    char name[] = "database-XXXXXX";
    file = mkstemp(name);
    OR_SKIP(ftruncate(file, (off_t)size) == 0);
    return map(size, READ_WRITE, MAP_SHARED, file);
}

static size_t cached_pages(char *start, size_t size) {
    static unsigned char resident[16 * KIB];
    CHECK(mincore(start, size, resident) == 0);
    size_t count = 0;
    for (size_t index = 0; index < size / page_size(); index++)
        count += resident[index] & 1;
    return count;
}

PROBE(a_large_file_is_not_read) {
    const size_t size = 64 * MIB;
    map_named_file(4 * GIB);
    char *start = map_named_file(size);
    const size_t before = cached_pages(start, size);
    const struct bait bait = lay_bait(BAIT_SIZE, hide_nowhere);
    CHECK_RECLAIMED(bait);
    CHECK_EQUAL(cached_pages(start, size), before);

    spot = memset(start, 0, 4 * MIB);
    const struct bait in_file = lay_bait(BAIT_SIZE, hide_at_spot);
    CHECK_RECLAIMED(in_file);
}

PROBE(in_a_small_file) {
    map_named_file(MIB);
    probe(hide_in_file, wipe_file);
}

PROBE(in_a_little_used_large_file) {
    const int pagemap = open("/proc/self/pagemap", O_RDONLY);
    uint64_t request[12] = {sizeof request};
    OR_SKIP(ioctl(pagemap, _IOWR('f', 16, request), request) == 0);
    probe_at(map_named_file(4 * GIB) + 3 * GIB);
}

PROBE(vast_deleted_file_stops_collection) {
    map(4 * GIB, READ_WRITE, MAP_SHARED, new_file(4 * GIB));
    check_refusal("shared mapping");
}

PROBE(many_deleted_files_stop_collection) {
    for (int i = 0; i < 5; i++)
        map(256 * MIB, READ_WRITE, MAP_SHARED, new_file(256 * MIB));
    check_refusal("shared mapping");
}

PROBE(files_cut_short) {
    static const int sharing[] = {MAP_PRIVATE, MAP_SHARED};
    for (size_t i = 0; i < LENGTH(sharing); i++) {
        file = new_file(4 * page_size());
        char *pages =
            memset(map(4 * page_size(), READ_WRITE, sharing[i], file), 1, 4 * page_size());
        CHECK(ftruncate(file, (off_t)page_size()) == 0);
        probe_at(pages);
    }
}

PROBE(across_two_mappings) {
    char *pages = map(3 * page_size(), READ_WRITE, MAP_PRIVATE, -1);
    CHECK(mmap(pages + page_size(), page_size(), READ_WRITE, MAP_PRIVATE | MAP_FIXED,
               new_file(page_size()), 0) != MAP_FAILED);
    for (size_t before = 1; before < sizeof(void *); before++) {
        probe_at(pages + page_size() - before);
        probe_at(pages + 2 * page_size() - before);
    }
}

static void hide_by_changed_bytes(void *block) {
    for (size_t index = 0; index < sizeof block; index++)
        if (((volatile char *)spot)[index] != ((char *)&block)[index])
            ((volatile char *)spot)[index] = ((char *)&block)[index];
}

static void wipe_low_half(void) {
    explicit_bzero(spot, sizeof(uint32_t));
}

/* The high half is there already, on a page that is not written again. */
PROBE(across_a_written_page_and_a_clean_one) {
    static char *places[3];
    places[0] = map(MIB, READ_WRITE, MAP_PRIVATE, -1);
    places[1] = valloc(MIB);
    places[2] = valloc(4 * page_size());
    for (size_t i = 0; i < LENGTH(places); i++) {
        memset(places[i], 0, i < 2 ? MIB : 4 * page_size());
        spot = places[i] + 2 * page_size() - sizeof(uint32_t);
        hide_at_spot(places[1]);
        wipe_low_half();
        probe(hide_by_changed_bytes, wipe_low_half);
    }
}

/* Does what the kernel does to a blank page when it splits a huge page. */
static void hide_beside_the_zero_page(void *block) {
    hide_at_spot(block);
    char *next = (char *)spot + page_size() - (uintptr_t)spot % page_size();
    CHECK(madvise(next, page_size(), MADV_DONTNEED) == 0);
    CHECK(*(volatile char *)next == 0 && memcmp(spot, &block, sizeof block) == 0);
}

/* The top two bytes of an address are zero, so the second page has nothing else in it. */
PROBE(across_a_written_page_and_the_zero_page) {
    static char *places[2];
    places[0] = map(MIB, READ_WRITE, MAP_PRIVATE, -1);
    places[1] = valloc(4 * MIB);
    for (size_t i = 0; i < LENGTH(places); i++) {
        spot = places[i] + 2 * page_size() - (sizeof(void *) - 2);
        probe(hide_beside_the_zero_page, wipe_spot);
    }
}

PROBE(sparse_reservations) {
    OR_SKIP(access("/proc/self/pagemap", R_OK) == 0);
    char *closed = map(4 * TIB, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1);
    map(4 * TIB, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1);
    char *open = map(16 * GIB, READ_WRITE, MAP_PRIVATE | MAP_NORESERVE, -1);
    probe_protected(closed + TIB, PROT_READ);
    probe_at(open + 9 * GIB);
    /* Reading the pages would have made page tables. */
    CHECK_AT_MOST(status_bytes("VmPTE:"), MIB);
}

static int protection_key;

static void hide_and_lock(void *block) {
    CHECK_EQUAL(pkey_get(protection_key), PKEY_DISABLE_ACCESS);
    CHECK(pkey_set(protection_key, 0) == 0);
    hide_at_spot(block);
    CHECK(pkey_set(protection_key, PKEY_DISABLE_ACCESS) == 0);
}

static void wipe_and_lock(void) {
    hide_and_lock(NULL);
}

static void probe_under_protection_key(void *page) {
    protection_key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
    OR_SKIP(protection_key > 0);
    CHECK(pkey_mprotect(page, page_size(), READ_WRITE, protection_key) == 0);
    spot = page;
    probe(hide_and_lock, wipe_and_lock);
}

PROBE(under_a_protection_key) {
    probe_under_protection_key(map(page_size(), READ_WRITE, MAP_PRIVATE, -1));
    probe_under_protection_key(valloc(page_size()));
}

/* `spot` keeps the outer block alive. */
PROBE(in_a_protected_block) {
    probe_every_protection(valloc(page_size()));
    probe_every_protection((char *)valloc(4 * MIB) + MIB);
}

static void protect_middle(void *block) {
    char *middle = (char *)block + 2 * page_size();
    CHECK(mprotect(middle - (uintptr_t)middle % page_size(), page_size(), PROT_READ) == 0);
}

/* The block's next user would fault. */
PROBE(a_protected_block_needs_no_pointer) {
    for (size_t size = 4 * page_size(); size < 4 * MIB; size *= 8) {
        const struct bait bait = lay_bait(size, protect_middle);
        CHECK_KEPT(bait);
    }
}

PROBE(in_a_block_that_is_mapped_over) {
    static const int sharing[] = {MAP_PRIVATE, MAP_SHARED};
    for (size_t i = 0; i < LENGTH(sharing); i++) {
        static char *blocks[LENGTH(sharing)];
        blocks[i] = valloc(MIB);
        /* The second page is past the file's end. */
        CHECK(mmap(blocks[i], 2 * page_size(), READ_WRITE, sharing[i] | MAP_FIXED,
                   new_file(page_size()), 0) != MAP_FAILED);
        probe_at(blocks[i]);
    }
}

/* Nobody serves the faults, so a load from the second page would never return. */
static void probe_beside_missing_page(char *pages) {
    const int user_mode_only = 1;
    const int handler = (int)syscall(SYS_userfaultfd, user_mode_only);
    OR_SKIP(handler >= 0 && ioctl(handler, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
    CHECK(madvise(pages + page_size(), page_size(), MADV_DONTNEED) == 0);
    struct uffdio_register request = {.range = {(uintptr_t)pages + page_size(), page_size()},
                                      .mode = UFFDIO_REGISTER_MODE_MISSING};
    CHECK(ioctl(handler, UFFDIO_REGISTER, &request) == 0);
    probe_at(pages);
}

PROBE(beside_a_page_under_userfaultfd) {
    allow_any_barrier();
    probe_beside_missing_page(map(2 * page_size(), READ_WRITE, MAP_PRIVATE, -1));
    probe_beside_missing_page(valloc(2 * page_size()));
}

PROBE(in_a_foreign_mapping_within_the_heap) {
    static char *below, *above;
    below = valloc(1);
    char *foreign = mmap(below + 64 * MIB, page_size(), READ_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    above = malloc(128 * MIB);
    CHECK(foreign > below && foreign < above);
    probe_at(foreign);
}

static void collect_in_child(void) {
    const char *totals = "/proc/self/smaps_rollup";
    const intmax_t before = proc_value(totals, "Private_Dirty:");
    collect();
    /* Half of one part, in KiB. Each processor's marker dirties some 20 of its own. */
    CHECK_AT_MOST(proc_value(totals, "Private_Dirty:") - before, 4 * KIB);
}

PROBE(a_child_copies_no_roots) {
    OR_SKIP(access("/proc/self/smaps_rollup", R_OK) == 0);
    const size_t part = 8 * MIB;
    char *pages = memset(map(3 * part, READ_WRITE, MAP_PRIVATE, -1), 1, 3 * part);
    CHECK(mprotect(pages, part, PROT_READ) == 0 && mprotect(pages + part, part, PROT_NONE) == 0);
    run_in_child(collect_in_child);
}

PROBE(after_setuid) {
    static void *global;
    char *shared = map(4 * page_size(), READ_WRITE, MAP_SHARED, new_file(page_size()));
    char *private = map(page_size(), READ_WRITE, MAP_PRIVATE, -1);
    map(TIB, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1);
    lose_privileges();
    probe_at(&global);
    probe_at(shared);
    probe_at(malloc(4 * MIB));
    probe_protected(private, PROT_READ);

    CHECK(mprotect(private, page_size(), PROT_NONE) == 0);
    check_refusal("could not be read");
}

/* As the stacks of two thousand threads would be. */
PROBE(sparse_mapping_after_setuid) {
    char *start = map(16 * GIB, READ_WRITE, MAP_PRIVATE | MAP_NORESERVE, -1);
    lose_privileges();
    OR_SKIP(cached_pages(start, MIB) == 0);
    OR_SKIP(proc_value("/proc/meminfo", "SwapTotal:") == 0);
    probe_at(start + 9 * GIB);
    *start = 1;
    check_refusal("sparse");
}

/*
 * As a compiler's range for its code is. gVisor shows only each mapping's total of written pages.
 */
PROBE(edges_of_a_sparse_mapping_stay_blank) {
    /* The ends keep it from merging with a neighbour that has been written. */
    char *start = map(514 * MIB, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1) + MIB;
    CHECK(mprotect(start, 512 * MIB, READ_WRITE) == 0);
    OR_SKIP(proc_value("/proc/meminfo", "SwapTotal:") == 0);
    const intmax_t before = resident();
    probe_at(start + 160 * MIB - 3);
    CHECK_AT_MOST(resident(), before + (intmax_t)(128 * MIB));
}

static void probe_among_mappings(size_t count) {
    char *start = map(4 * count * page_size(), PROT_NONE, MAP_PRIVATE, -1);
    for (size_t index = 0; index < count; index++) {
        char *pages = start + 4 * index * page_size();
        CHECK(mprotect(pages, 3 * page_size(), READ_WRITE) == 0);
        pages[index % 3 * page_size()] = 1;
    }
    for (size_t index = 0; index < count; index += count / 3)
        probe_at(start + (4 * index + (index + 1) % 3) * page_size());
}

/* The list is made in parts, which the second lot overfills. */
PROBE(among_thousands_of_mappings) {
    probe_among_mappings(600);
    probe_among_mappings(1000);
}
