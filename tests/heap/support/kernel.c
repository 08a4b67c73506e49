#include "tests/heap/support/kernel.h"

#include "lib/os/core/clock.h"
#include "policies/heap/page_cost.h"
#include "tests/heap/support/require.h"
#include "tests/system_calls.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int __wrap_getpagesize(void);
uintptr_t __real_ph_address_space_end(void);
uintptr_t __wrap_ph_address_space_end(void);
uint64_t __wrap_ph_address_entropy(void);
uint64_t __wrap_ph_coarse_now(void);

enum { COLD = 20, POPULATE_WRITE = 23, DONTNEED_LOCKED = 24 };

/* In nanoseconds for 4 KiB. */
enum { COST_OF_LOOKUP = 20, COST_OF_FAULT = 1500 };

enum { MAX_RANGES = 256, PAGES_PER_QUERY = 4096 };

struct range {
    uintptr_t start;
    size_t size;
};

struct kernel kernel;

static struct range obstacles[MAX_RANGES], placed[MAX_RANGES];
static size_t obstacle_count;
static _Atomic size_t placed_count;

/* Each thread pays only for its own calls, so that others cannot disturb what it times. */
static _Thread_local uint64_t time_spent;
static _Thread_local struct range last_allowed_huge;

/* Relaxed, so that ThreadSanitizer sees no order between threads that the heap did not make. */
static size_t count_one(_Atomic size_t *counter) {
    return atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

static size_t real_page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

int __wrap_getpagesize(void) {
    return (int)ph_max(kernel.page_size, real_page_size());
}

uintptr_t __wrap_ph_address_space_end(void) {
#ifdef __SANITIZE_THREAD__
    /* The middle of a larger space is not among the ranges that ThreadSanitizer leaves us. */
    const unsigned bits = 39;
#else
    const unsigned bits = kernel.address_bits;
#endif
    return bits ? (uintptr_t)1 << bits : __real_ph_address_space_end();
}

/* The base decides where strictly aligned blocks fall, so a seed needs a fixed one. */
uint64_t __wrap_ph_address_entropy(void) {
    return 1;
}

uint64_t __wrap_ph_coarse_now(void) {
    const uint64_t now = atomic_load_explicit(&kernel.now, memory_order_relaxed);
    return PH_SECOND + (kernel.coarse_clock_is_stopped ? 0 : now);
}

static bool overlap(struct range a, struct range b) {
    return a.start < b.start + b.size && b.start < a.start + a.size;
}

static void require_aligned(struct range range) {
    REQUIRE((range.start | range.size) % (size_t)__wrap_getpagesize() == 0);
}

static void require_own(struct range range) {
    require_aligned(range);
    for (size_t index = 0; index < obstacle_count; index++)
        REQUIRE(!overlap(range, obstacles[index]));
}

static long fail_with(int error) {
    errno = error;
    return -1;
}

static long refuse(int error) {
    count_one(&kernel.refusals);
    return fail_with(error);
}

/* These go round libc, where sanitizers would replace them. */
static long real_map(struct range range, long flags) {
    return __real_syscall(SYS_mmap, range.start, range.size, (long)(PROT_READ | PROT_WRITE), flags,
                          -1L, 0L);
}

static long real_unmap(struct range range) {
    return range.size ? __real_syscall(SYS_munmap, range.start, range.size) : 0;
}

static long real_advise(struct range range, long advice) {
    return __real_syscall(SYS_madvise, range.start, range.size, advice);
}

static long refuse_to_replace(struct range destination) {
    if (kernel.fails_late)
        real_unmap(destination);
    return refuse(ENOMEM);
}

/* At a multiple of the pretended page size. */
static long map_anywhere(size_t size, long flags) {
    const size_t page = (size_t)__wrap_getpagesize();
    const size_t slack = page - real_page_size();
    const long result = real_map((struct range){0, size + slack}, flags);
    if (result == -1)
        return -1;
    const uintptr_t start = ph_round_up((uintptr_t)result, page);
    const size_t before = start - (uintptr_t)result;
    real_unmap((struct range){(uintptr_t)result, before});
    real_unmap((struct range){start + size, slack - before});
    return (long)start;
}

static long map(struct range range, long flags, bool refused) {
    require_aligned(range);
    REQUIRE(!(flags & MAP_NORESERVE));
    if (flags & MAP_FIXED)
        require_own(range);
    if (refused)
        return flags & MAP_FIXED ? refuse_to_replace(range) : refuse(ENOMEM);

    const int saved_errno = errno;
    long result = range.start ? real_map(range, flags) : map_anywhere(range.size, flags);
    if (result == -1 && errno == EEXIST && kernel.takes_hints_only)
        result = map_anywhere(range.size, flags & ~MAP_FIXED_NOREPLACE);
    if (result == -1)
        return -1;
    const struct range mapped = {(uintptr_t)result, range.size};
    if (!range.start) {
        struct range *entry = &placed[count_one(&placed_count) % MAX_RANGES];
        __atomic_store_n(&entry->size, mapped.size, __ATOMIC_RELAXED);
        __atomic_store_n(&entry->start, mapped.start, __ATOMIC_RELAXED);
    }
    if (kernel.huge_pages == SYSTEM_ALWAYS)
        real_advise(mapped, MADV_HUGEPAGE);
    errno = saved_errno;
    return result;
}

/* kernel_forget_mappings must not unmap a range again, since it may be someone else's by then. */
static long unmap(struct range range) {
    for (size_t index = 0; index < MAX_RANGES; index++) {
        uintptr_t start = range.start;
        __atomic_compare_exchange_n(&placed[index].start, &start, 0, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED);
    }
    return real_unmap(range);
}

static long remap(struct range from, struct range to, long flags, bool refused) {
    require_own(from);
    require_own(to);
    /* Since Linux 6.17, a move that keeps the size can fail with some of the pages moved. */
    REQUIRE(to.size > from.size);
    if (refused || kernel.refuses_remap)
        return refuse_to_replace(to);
    return __real_syscall(SYS_mremap, from.start, from.size, to.size, flags, to.start);
}

static void spend(size_t bytes, uint64_t cost) {
    time_spent += bytes / (4 * PH_KIB) * cost;
}

static long populate_for_writing(struct range range) {
    uint64_t cost = COST_OF_FAULT;
    if (overlap(range, last_allowed_huge))
        cost = kernel.huge_pages_are_expensive ? COST_OF_FAULT * 5 : COST_OF_FAULT / 10;
    if (range.size == real_page_size() && is_mapped((void *)range.start, range.size) &&
        resident_bytes((void *)range.start, range.size))
        cost = COST_OF_LOOKUP;
    spend(range.size, cost);
    return real_advise(range, POPULATE_WRITE);
}

static long allow_huge_pages(struct range range, bool allow) {
    if (allow)
        count_one(&kernel.huge_requests);
    const bool effective =
        allow && kernel.huge_pages != SYSTEM_NEVER && kernel.huge_pages != SYSTEM_ABSENT;
    last_allowed_huge = effective ? range : (struct range){0};
    /* The real kernel may be the one without huge pages. */
    const int saved_errno = errno;
    real_advise(range, effective ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    errno = saved_errno;
    return kernel.huge_pages == SYSTEM_ABSENT ? fail_with(EINVAL) : 0;
}

static long advise(struct range range, long advice, bool refused) {
    require_own(range);
    if (refused) {
        if (advice == MADV_NOHUGEPAGE)
            kernel.left_huge_pages_allowed = true;
        return refuse(EAGAIN);
    }
    switch (advice) {
    case COLD:
        count_one(&kernel.splits);
        return real_advise(range, advice);
    case POPULATE_WRITE:
        return kernel.lacks_populate ? fail_with(EINVAL) : populate_for_writing(range);
    case MADV_DONTNEED:
        count_one(&kernel.releases);
        return kernel.locks_pages ? fail_with(EINVAL) : real_advise(range, advice);
    case DONTNEED_LOCKED:
        REQUIRE(!range.size);
        return kernel.lacks_populate ? fail_with(EINVAL) : 0;
    case MADV_FREE:
        count_one(&kernel.lazy_releases);
        if (kernel.locks_pages || kernel.refuses_lazy_release)
            return fail_with(EINVAL);
        return kernel.is_short_of_memory ? real_advise(range, MADV_DONTNEED) : 0;
    default:
        REQUIRE(advice == MADV_HUGEPAGE || advice == MADV_NOHUGEPAGE);
        return allow_huge_pages(range, advice == MADV_HUGEPAGE);
    }
}

static long tell_time(long clock, struct timespec *time) {
    /* The clock of a thread that is named by its id. */
    if ((clockid_t)clock < 0) {
        *time = (struct timespec){kernel.threads_are_running ? (time_t)kernel.calls : 1, 0};
        return 0;
    }
    const uint64_t waited =
        atomic_fetch_add_explicit(&kernel.now, kernel.preemption, memory_order_relaxed);
    const uint64_t now = time_spent + (clock == CLOCK_THREAD_CPUTIME_ID ? 0 : waited);
    *time = (struct timespec){(time_t)(now / PH_SECOND), (long)(now % PH_SECOND)};
    return 0;
}

/* Reads no page that is missing: the zero page that it would map would pass for resident. */
static long compare_word(const uint32_t *word, bool refused) {
    if (refused || !is_mapped(word, sizeof *word))
        return fail_with(EFAULT);
    if (!resident_bytes(word, sizeof *word))
        return 0;
    return __real_syscall(SYS_futex, word, (long)FUTEX_CMP_REQUEUE_PRIVATE, 0L, 0L, word, 0L);
}

static long futex(const long *values, bool refused) {
    if (values[1] == FUTEX_CMP_REQUEUE_PRIVATE) {
        REQUIRE(values[2] == 0 && values[3] == 0);
        return compare_word((const uint32_t *)values[0], refused);
    }
    /* No lock is waited for while it is 0, so this is a sleep. */
    if (values[1] == FUTEX_WAIT_PRIVATE && !values[2]) {
        const uint64_t time = ph_nanoseconds(*(const struct timespec *)values[3]);
        atomic_fetch_add_explicit(&kernel.now, time, memory_order_relaxed);
        return __real_syscall(SYS_futex, values[0], values[1], values[2], values[3]);
    }
    count_one(values[1] == FUTEX_WAIT_PRIVATE ? &kernel.futex_waits : &kernel.futex_wakes);
    if (refused && values[1] == FUTEX_WAIT_PRIVATE)
        return refuse(EINTR);
    return __real_syscall(SYS_futex, values[0], values[1], values[2], values[3]);
}

static long intercept(long number, long values[SYSTEM_CALL_ARGUMENTS]) {
    const size_t call = count_one(&kernel.calls);
    const bool refused = call >= kernel.fail_from && call < kernel.fail_end;
    const struct range range = {(uintptr_t)values[0], (size_t)values[1]};
    switch (number) {
    case SYS_mmap:
        return map(range, values[3], refused);
    case SYS_munmap:
        require_own(range);
        return refused ? refuse(ENOMEM) : unmap(range);
    case SYS_mremap:
        return remap(range, (struct range){(uintptr_t)values[4], (size_t)values[2]}, values[3],
                     refused);
    case SYS_madvise:
        return advise(range, values[2], refused);
    case SYS_clock_gettime:
        return refused ? refuse(EPERM) : tell_time(values[0], (struct timespec *)values[1]);
    case SYS_futex:
        return futex(values, refused);
    default:
        /* Sandboxes allow nothing else. A diagnostic is the exception. */
        REQUIRE(number == SYS_write || number == SYS_rt_sigtimedwait);
        return __real_syscall(number, values[0], values[1], values[2], values[3]);
    }
}

void kernel_fail(size_t skip, size_t count) {
    kernel.fail_from = kernel.calls + skip;
    kernel.fail_end = count == SIZE_MAX ? SIZE_MAX : kernel.fail_from + count;
}

bool kernel_add_obstacle(void *address, size_t size) {
    const struct range range = {(uintptr_t)address, size};
    if (obstacle_count == MAX_RANGES ||
        real_map(range, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE) != (long)address)
        return false;
    obstacles[obstacle_count++] = range;
    return true;
}

void kernel_check_obstacles(void) {
    for (size_t index = 0; index < obstacle_count; index++)
        REQUIRE(resident_bytes((void *)obstacles[index].start, obstacles[index].size) == 0);
}

void kernel_forget_mappings(bool unmap) {
    for (size_t index = 0; unmap && index < obstacle_count; index++)
        real_unmap(obstacles[index]);
    for (size_t index = 0; unmap && index < ph_min(placed_count, MAX_RANGES); index++)
        if (placed[index].start)
            real_unmap(placed[index]);
    placed_count = obstacle_count = 0;
}

static bool all_zero(const char *bytes, size_t size) {
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

struct survey {
    bool mapped, zero;
    size_t resident;
};

static struct survey survey(const void *address, size_t size, bool read) {
    const size_t page = real_page_size();
    const uintptr_t start = (uintptr_t)address;
    const uintptr_t end = start + size;
    struct survey found = {.mapped = true, .zero = true};
    for (uintptr_t at = ph_round_down(start, page); at < end;) {
        unsigned char present[PAGES_PER_QUERY];
        const size_t pages = ph_min(ph_round_up(end - at, page) / page, PAGES_PER_QUERY);
        if (mincore((void *)at, pages * page, present) != 0)
            return (struct survey){0};
        for (size_t index = 0; index < pages; index++, at += page) {
            if (!(present[index] & 1))
                continue;
            const uintptr_t from = ph_max(at, start);
            const size_t length = ph_min(at + page, end) - from;
            found.resident += length;
            found.zero &= !read || all_zero((const char *)from, length);
        }
    }
    return found;
}

bool is_mapped(const void *address, size_t size) {
    return survey(address, size, false).mapped;
}

size_t resident_bytes(const void *address, size_t size) {
    const struct survey found = survey(address, size, false);
    REQUIRE(found.mapped);
    return found.resident;
}

bool reads_as_zero(const void *address, size_t size) {
    return size <= real_page_size() ? all_zero(address, size) : survey(address, size, true).zero;
}

struct mappings mappings_within(const void *address, size_t size) {
    const struct range wanted = {(uintptr_t)address, size};
    struct mappings found = {0};
    struct range mapping = {0};
    FILE *file = fopen("/proc/self/smaps", "re");
    REQUIRE(file);
    for (char line[512]; fgets(line, sizeof line, file);) {
        char *rest;
        const uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-')
            mapping = (struct range){start, strtoul(rest + 1, NULL, 16) - start};
        if (strstr(line, "VmFlags:") == line && overlap(mapping, wanted)) {
            found.count++;
            found.bytes_allowing_huge_pages += strstr(line, " hg") ? mapping.size : 0;
        }
    }
    (void)fclose(file);
    return found;
}
