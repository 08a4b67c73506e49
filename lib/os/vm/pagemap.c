#include "lib/os/vm/pagemap.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/syscall.h"
#include "lib/os/file/proc.h"
#include "lib/os/process/sanitizer.h"
#include "policies/arithmetic.h"

#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/sysinfo.h>

/* The kernel's interface, which older headers lack. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, results, capacity, max_pages;
    uint64_t inverted, all_of, any_of, reported;
};
struct scan_result {
    uint64_t start, end, categories;
};
#define SCAN_COMMAND _IOWR('f', 16, struct scan_request)
enum { IS_FILE = 1 << 2, IS_PRESENT = 1 << 3, IS_SWAPPED = 1 << 4, IS_ZERO = 1 << 5 };
enum { IS_DIRTY = 1 << 1, IS_GUARD = 1 << 8 };
enum { WRITE_PROTECT = 1 << 0, NEEDS_TRACKER = 1 << 1 };
enum { POPULATE_READ = 22, GUARD_INSTALL = 102, GUARD_REMOVE = 103 };
enum {
    ENTRY_EXCLUSIVE_BIT = 56,
    ENTRY_TRACKED_BIT = 57,
    ENTRY_FILE_BIT = 61,
    ENTRY_SWAPPED_BIT = 62,
    ENTRY_PRESENT_BIT = 63
};

/* Batch sizes of PAGEMAP_SCAN, pagemap and mincore. Each takes a few KiB of stack. */
enum { RESULTS = 128, ENTRIES = 512, MINCORE_PAGES = 4096 };

struct filter {
    uint64_t any_of, none_of, all_of, flags;
    uint64_t hidden; /* categories that match, but are not visited */
};

static long scan(int descriptor, struct scan_request *request) {
    request->size = sizeof *request;
    return PH_RAW_SYSCALL(SYS_ioctl, descriptor, SCAN_COMMAND, request);
}

struct ph_pagemap ph_pagemap_open(void) {
    const int descriptor = ph_proc_open(AT_FDCWD, PH_PROC "pagemap");
    const bool guards = scan(descriptor, &(struct scan_request){.any_of = IS_GUARD}) == 0;
    const bool scans = guards || scan(descriptor, &(struct scan_request){0}) == 0;
    return (struct ph_pagemap){descriptor, scans, guards};
}

/* Makes one call, for up to `max_pages` or else any number. Returns where it ended. */
static uintptr_t scan_once(int descriptor, struct ph_range range, struct filter filter,
                           size_t max_pages, ph_pages_visitor *visit, void *context) {
    struct scan_result results[RESULTS];
    /* The kernel has a quick loop for a request that names only IS_DIRTY. */
    struct scan_request request = {.flags = filter.flags,
                                   .start = range.from,
                                   .end = range.to,
                                   .results = (uintptr_t)results,
                                   .capacity = RESULTS,
                                   .max_pages = max_pages,
                                   .inverted = filter.none_of,
                                   .all_of = filter.all_of | filter.none_of,
                                   .any_of = filter.any_of,
                                   .reported = (filter.all_of ? filter.all_of : IS_PRESENT) |
                                               filter.hidden};
    const long count = scan(descriptor, &request);
    if (count < 0)
        return range.from;
    ph_unpoison(results, (size_t)count * sizeof *results); /* Valgrind does not know the call */
    for (const struct scan_result *found = results; found < results + count; found++)
        // NOLINTNEXTLINE(clang-analyzer-core.*): the kernel has filled it
        if (visit && !(found->categories & filter.hidden) &&
            !visit(context, (struct ph_range){found->start, found->end}, found->categories))
            return range.from;
    return ph_max(request.walk_end, range.from);
}

static bool find_by_scan(int descriptor, struct ph_range range, struct filter filter,
                         ph_pages_visitor *visit, void *context) {
    for (uintptr_t end; range.from < range.to; range.from = end)
        if ((end = scan_once(descriptor, range, filter, 0, visit, context)) == range.from)
            return false;
    return true;
}

/* Joins consecutive pages, given one by one, into ranges for the visitor. */
struct joiner {
    ph_pages_visitor *visit;
    void *context;
    struct ph_range range;
    bool resident;
};

static bool finish(struct joiner *joiner) {
    return joiner->range.from == joiner->range.to ||
           joiner->visit(joiner->context, joiner->range, joiner->resident);
}

static bool join(struct joiner *joiner, uintptr_t page, size_t size, bool resident) {
    if (page != joiner->range.to || resident != joiner->resident) {
        if (!finish(joiner))
            return false;
        joiner->range.from = page;
        joiner->resident = resident;
    }
    joiner->range.to = page + size;
    return true;
}

static uint64_t categories_of(uint64_t entry) {
    return (entry >> ENTRY_FILE_BIT & 1) * IS_FILE | (entry >> ENTRY_SWAPPED_BIT & 1) * IS_SWAPPED |
           (entry >> ENTRY_PRESENT_BIT) * IS_PRESENT;
}

static bool read_entries(int descriptor, uintptr_t at, uint64_t *entries, size_t count) {
    return PH_RAW_SYSCALL(SYS_pread64, descriptor, entries, count * sizeof *entries,
                          at / ph_page_size() * sizeof *entries) == (long)(count * sizeof *entries);
}

static bool find_by_reading(int descriptor, struct ph_range range, struct filter filter,
                            struct joiner *joiner) {
    const size_t page = ph_page_size();
    uint64_t entries[ENTRIES] = {0};
    for (uintptr_t at = range.from; at < range.to;) {
        const size_t count = ph_min((range.to - at) / page, ENTRIES);
        if (!read_entries(descriptor, at, entries, count))
            return false;
        for (size_t i = 0; i < count; i++, at += page) {
            const uint64_t categories = categories_of(entries[i]);
            if (categories & filter.any_of && !(categories & filter.none_of) &&
                !join(joiner, at, page, categories & IS_PRESENT))
                return false;
        }
    }
    return finish(joiner);
}

static struct filter filter_for(const struct ph_pagemap *pagemap, enum ph_page_query query) {
    const uint64_t guard = pagemap->reports_guards ? IS_GUARD : 0;
    const uint64_t somewhere = IS_PRESENT | IS_SWAPPED, not_a_copy = IS_ZERO | guard | IS_FILE;
    const struct filter filters[] = {
        [PH_PAGES_MAYBE_NONZERO] = {.any_of = somewhere, .none_of = IS_ZERO | guard},
        [PH_PAGES_COPIED] = {.any_of = somewhere, .none_of = not_a_copy},
        [PH_PAGES_COPIED_OR_ZERO] = {.any_of = somewhere, .none_of = guard | IS_FILE},
        [PH_PAGES_PRESENT] = {.any_of = IS_PRESENT},
        [PH_PAGES_GUARDS] = {.any_of = guard ? guard : IS_SWAPPED},
        [PH_PAGES_DIRTY] = {0, 0, IS_DIRTY, NEEDS_TRACKER, 0},
        [PH_PAGES_DIRTY_COPIED] = {somewhere, not_a_copy, IS_DIRTY, NEEDS_TRACKER, 0},
        [PH_PAGES_DIRTY_COPIED_OR_ZERO] = {somewhere, guard, IS_DIRTY, NEEDS_TRACKER, IS_FILE},
    };
    return filters[query];
}

bool ph_pagemap_find(const struct ph_pagemap *pagemap, struct ph_range range,
                     enum ph_page_query query, ph_pages_visitor *visit, void *context) {
    const struct filter filter = filter_for(pagemap, query);
    if (pagemap->has_scan_ioctl)
        return find_by_scan(pagemap->descriptor, range, filter, visit, context);
    return !filter.flags && find_by_reading(pagemap->descriptor, range, filter,
                                            &(struct joiner){.visit = visit, .context = context});
}

uintptr_t ph_pagemap_find_first(const struct ph_pagemap *pagemap, struct ph_range range,
                                enum ph_page_query query, size_t limit, ph_pages_visitor *visit,
                                void *context) {
    return scan_once(pagemap->descriptor, range, filter_for(pagemap, query),
                     ph_max(limit / ph_page_size(), 1), visit, context);
}

bool ph_pagemap_write_protect(const struct ph_pagemap *pagemap, struct ph_range range,
                              enum ph_page_query query, ph_pages_visitor *visit, void *context) {
    struct filter filter = filter_for(pagemap, query);
    filter.flags |= WRITE_PROTECT;
    return pagemap->has_scan_ioctl &&
           find_by_scan(pagemap->descriptor, range, filter, visit, context);
}

static bool add_to_count(void *context, struct ph_range range, bool resident) {
    (void)resident;
    struct ph_page_count *count = context;
    count->bytes += range.to - range.from;
    count->first = ph_min(count->first, range.from);
    return true;
}

struct ph_page_count ph_pagemap_count_copied(const struct ph_pagemap *pagemap,
                                             struct ph_range range, size_t limit) {
    struct ph_page_count count = {0, range.to};
    return range.from >= range.to || ph_pagemap_find_first(pagemap, range, PH_PAGES_COPIED, limit,
                                                           add_to_count, &count) > range.from
               ? count
               : (struct ph_page_count){limit, range.from};
}

bool ph_pages_are_exclusive(const struct ph_pagemap *pagemap, struct ph_range range) {
    const size_t count = (range.to - range.from) / ph_page_size();
    uint64_t entries[ENTRIES] = {0};
    uint64_t all =
        count <= ENTRIES && read_entries(pagemap->descriptor, range.from, entries, count);
    for (size_t index = 0; all && index < count; index++)
        all &= entries[index] >> ENTRY_PRESENT_BIT & entries[index] >> ENTRY_EXCLUSIVE_BIT;
    return all;
}

bool ph_page_states_read(int pagemap, struct ph_range range, struct ph_page_states *states) {
    uint64_t entries[64] = {0};
    const size_t count = (range.to - range.from) / ph_page_size();
    PH_ASSERT(count <= sizeof entries / sizeof *entries);
    *states = (struct ph_page_states){0};
    if (!read_entries(pagemap, range.from, entries, count))
        return false;
    for (size_t page = 0; page < count; page++) {
        const uint64_t entry = entries[page];
        const uint64_t is_anonymous = entry >> ENTRY_PRESENT_BIT & ~entry >> ENTRY_FILE_BIT & 1;
        states->own |= (is_anonymous & entry >> ENTRY_EXCLUSIVE_BIT) << page;
        states->shared |= (is_anonymous & ~entry >> ENTRY_EXCLUSIVE_BIT) << page;
        /* The write tracker's mark on an absent page looks like a swapped one. */
        states->swapped |= (entry >> ENTRY_SWAPPED_BIT & ~entry >> ENTRY_TRACKED_BIT & 1) << page;
    }
    return true;
}

bool ph_kernel_has_guards(void) {
    /*
     * Linux checks the advice before it sees that a range is empty, but gVisor does not. Removing
     * guards from a page in use changes nothing, and is allowed even if the page is locked.
     */
    const uintptr_t page = ph_round_down((uintptr_t)__builtin_frame_address(0), ph_page_size());
    return PH_RAW_SYSCALL(SYS_madvise, 0, 0, GUARD_INSTALL) == 0 &&
           PH_RAW_SYSCALL(SYS_madvise, page, ph_page_size(), GUARD_REMOVE) != -EINVAL;
}

void ph_remove_guards(struct ph_range range) {
    PH_RAW_SYSCALL(SYS_madvise, range.from, range.to - range.from, GUARD_REMOVE);
}

bool ph_range_has_guard(struct ph_range range) {
    return PH_RAW_SYSCALL(SYS_madvise, range.from, range.to - range.from, POPULATE_READ) != 0;
}

/* mincore does not tell a swapped page from one that was never written. */
static bool nothing_is_swapped(void) {
    struct sysinfo system = {0};
    return PH_RAW_SYSCALL(SYS_sysinfo, &system) == 0 && system.freeswap == system.totalswap;
}

bool ph_shared_holes_are_known(void) {
    /* Common sandboxes kill a process for calling mincore. */
    return PH_RAW_SYSCALL(SYS_prctl, PR_GET_SECCOMP) == 0 && nothing_is_swapped();
}

/* Where `is_exact` says that mincore cannot be trusted, before or after a call, all pages count. */
static bool find_by_mincore(struct ph_range range, bool (*is_exact)(void), ph_pages_visitor *visit,
                            void *context) {
    const size_t page = ph_page_size();
    struct joiner joiner = {.visit = visit, .context = context};
    unsigned char resident[MINCORE_PAGES] = {0};
    for (uintptr_t at = range.from; at < range.to;) {
        const size_t count = ph_min((range.to - at) / page, sizeof resident);
        const bool is_known = (!is_exact || is_exact()) &&
                              PH_RAW_SYSCALL(SYS_mincore, at, count * page, resident) == 0 &&
                              (!is_exact || is_exact());
        for (size_t i = 0; i < count; i++, at += page)
            if ((resident[i] & 1 || !is_known) && !join(&joiner, at, page, false))
                return false;
    }
    return finish(&joiner);
}

bool ph_shared_pages_find(struct ph_range range, ph_pages_visitor *visit, void *context) {
    return find_by_mincore(range, ph_shared_holes_are_known, visit, context);
}

bool ph_resident_pages_find(struct ph_range range, ph_pages_visitor *visit, void *context) {
    return find_by_mincore(range, NULL, visit, context);
}

static bool parse_swap(void *kibibytes, struct ph_line line) {
    return !ph_line_consume(&line, "VmSwap:") || ph_line_number(&line, 10, kibibytes);
}

bool ph_process_may_be_swapped(void) {
    uint64_t kibibytes = 1;
    return !nothing_is_swapped() &&
           (!ph_proc_lines(ph_proc_open(AT_FDCWD, PH_PROC "status"), parse_swap, &kibibytes) ||
            kibibytes);
}
