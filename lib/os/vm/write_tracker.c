#include "lib/os/vm/write_tracker.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/syscall.h"
#include "lib/os/file/proc.h"
#include "lib/os/process/sandbox.h"
#include "policies/arithmetic.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <time.h>

/* The kernel's interface, which older headers lack. */
enum { USER_MODE_ONLY = 1, TRACKS_BLANK_PAGES = 1 << 13, RESOLVES_FAULTS = 1 << 15 };

static struct ph_write_tracker *trackers;

static bool control(int descriptor, unsigned long command, void *request) {
    return PH_RAW_SYSCALL(SYS_ioctl, descriptor, command, request) == 0;
}

bool ph_write_tracker_register(const struct ph_write_tracker *tracker, struct ph_range range) {
    struct uffdio_register request = {.range = {range.from, range.to - range.from},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    if (!control(tracker->descriptor.number, UFFDIO_REGISTER, &request))
        return false;
    /* Pages that lost an earlier registration while clean would otherwise never look dirty. */
    ph_write_tracker_unprotect(tracker, range);
    return true;
}

void ph_write_tracker_unprotect(const struct ph_write_tracker *tracker, struct ph_range range) {
    struct uffdio_writeprotect request = {.range = {range.from, range.to - range.from},
                                          .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
    control(tracker->descriptor.number, UFFDIO_WRITEPROTECT, &request);
}

static bool add_pages(void *bytes, struct ph_range range, bool resident) {
    (void)resident;
    *(size_t *)bytes += range.to - range.from;
    return true;
}

static bool protects(const struct ph_pagemap *pagemap, struct ph_range range, size_t expected) {
    size_t bytes = 0;
    return ph_pagemap_write_protect(pagemap, range, PH_PAGES_DIRTY, add_pages, &bytes) &&
           bytes == expected;
}

/* Sandboxes and emulators may accept the calls and track nothing, or miss the kernel's writes. */
static bool passes_test(const struct ph_write_tracker *tracker, const struct ph_pagemap *pagemap) {
    const size_t page = ph_page_size();
    volatile char *pages = ph_map(2 * page);
    if (!pages)
        return false;
    const struct ph_range range = {(uintptr_t)pages, (uintptr_t)pages + 2 * page};
    pages[0] = pages[page] = 1;
    bool works = ph_write_tracker_register(tracker, range) && protects(pagemap, range, 2 * page) &&
                 protects(pagemap, range, 0);
    pages[0] = 2;
    works = works && protects(pagemap, range, page) &&
            PH_RAW_SYSCALL(SYS_clock_gettime, CLOCK_MONOTONIC, range.from + page) == 0 &&
            protects(pagemap, range, page);
    ph_unmap((void *)pages, 2 * page);
    return works;
}

size_t ph_page_table_reach(void) {
    return ph_page_size() / sizeof(uint64_t) * ph_page_size();
}

bool ph_write_tracker_sees_missing_tables(const struct ph_write_tracker *tracker,
                                          const struct ph_pagemap *pagemap) {
    const size_t reach = ph_page_table_reach();
    char *memory = ph_map(2 * reach);
    if (!memory)
        return false;
    const uintptr_t start = ph_round_up((uintptr_t)memory, reach);
    const struct ph_range untouched = {start, start + reach};
    size_t bytes = 0;
    if (ph_write_tracker_register(tracker, untouched))
        ph_pagemap_find(pagemap, untouched, PH_PAGES_DIRTY, add_pages, &bytes);
    ph_unmap(memory, 2 * reach);
    return bytes;
}

static bool is_from_6_9(void *unused, struct ph_line line) {
    (void)unused;
    uint64_t major, minor;
    return ph_line_number(&line, 10, &major) && ph_line_consume(&line, ".") &&
           ph_line_number(&line, 10, &minor) && (major > 6 || (major == 6 && minor >= 9));
}

/*
 * Linux 6.7 and 6.8 have the calls, but they misread swapped pages, and can lose a page's hardware
 * dirty bit and so the program's data. No quick test could show either fault.
 */
static bool kernel_is_reliable(void) {
    return ph_proc_lines(ph_proc_open(AT_FDCWD, "/proc/sys/kernel/osrelease"), is_from_6_9, NULL);
}

static const char *open_descriptor(struct ph_write_tracker *tracker) {
    const int descriptor =
        ph_sandbox_allows(PH_FACILITY_WRITE_TRACKER)
            ? (int)PH_RAW_SYSCALL(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY)
            : -EPERM;
    struct uffdio_api request = {UFFD_API, TRACKS_BLANK_PAGES | RESOLVES_FAULTS, 0};
    const char *reason = NULL;
    if (descriptor < 0 && descriptor != -EMFILE)
        reason = "the system does not allow userfaultfd";
    else if (descriptor >= 0 && !control(descriptor, UFFDIO_API, &request))
        reason = "the kernel's userfaultfd cannot track writes";
    else if (!ph_kept_fd_dup(&tracker->descriptor, descriptor))
        reason = "no descriptor is spare";
    ph_close(descriptor);
    return reason;
}

const char *ph_write_tracker_open(struct ph_write_tracker *tracker,
                                  const struct ph_pagemap *pagemap) {
    if (!tracker->listed) {
        *tracker = (struct ph_write_tracker){.next = trackers, .listed = true};
        trackers = tracker;
    }
    if (pagemap->descriptor < 0)
        return "/proc/self/pagemap cannot be read";
    if (!pagemap->has_scan_ioctl || !(pagemap->reports_guards || kernel_is_reliable()))
        return "the kernel is older than 6.9";
    const char *reason = open_descriptor(tracker);
    if (reason || passes_test(tracker, pagemap))
        return reason;
    ph_write_tracker_close(tracker);
    return "the kernel missed a write in a test";
}

bool ph_write_tracker_is_open(const struct ph_write_tracker *tracker) {
    return tracker->listed && !ph_sandbox_is_self_imposed() &&
           ph_kept_fd_is_open(&tracker->descriptor);
}

void ph_write_tracker_close(struct ph_write_tracker *tracker) {
    ph_kept_fd_close(&tracker->descriptor);
}

bool ph_write_tracker_has_descriptor(int descriptor) {
    for (const struct ph_write_tracker *tracker = trackers; tracker; tracker = tracker->next)
        if (tracker->descriptor.number == descriptor && ph_write_tracker_is_open(tracker))
            return true;
    return false;
}
