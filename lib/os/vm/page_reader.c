#include "lib/os/vm/page_reader.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/syscall.h"
#include "lib/os/file/proc.h"
#include "lib/os/process/faults.h"
#include "lib/os/vm/protection_keys.h"
#include "policies/arithmetic.h"

#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>

enum {
    COPY_SIZE = 32 * 1024,
    WORD = sizeof(uintptr_t),
};

void ph_page_reader_open(struct ph_page_reader *pages) {
    pages->racing = pages->catches_faults = false;
    pages->pagemap = ph_pagemap_open();
    pages->memory = ph_proc_open(AT_FDCWD, PH_PROC "mem");
    pages->key_rights = ph_protection_keys_grant_all();
}

void ph_page_reader_close(struct ph_page_reader *pages) {
    ph_protection_keys_restore(pages->key_rights);
    ph_close(pages->memory);
    ph_close(pages->pagemap.descriptor);
    pages->memory = pages->pagemap.descriptor = -1;
}

/* process_vm_readv would do, but it pins pages, and so copies those shared with a parent. */
static long copy_through_pipe(void *to, uintptr_t from, size_t size) {
    int ends[2] = {-1, -1};
    long count = PH_RAW_SYSCALL(SYS_pipe2, (uintptr_t)ends, O_CLOEXEC | O_NONBLOCK);
    if (count == 0)
        count = PH_RAW_SYSCALL(SYS_write, (uintptr_t)ends[1], from, size);
    if (count > 0)
        count = PH_RAW_SYSCALL(SYS_read, (uintptr_t)ends[0], (uintptr_t)to, size);
    ph_close(ends[0]);
    ph_close(ends[1]);
    return count == -EFAULT ? -EIO : count;
}

/* How many bytes it copied; -EIO if the first page faults; or another error. */
static long copy(const struct ph_page_reader *pages, void *to, uintptr_t from, size_t size) {
    if (pages->memory < 0)
        return copy_through_pipe(to, from, size);
    return PH_RAW_SYSCALL(SYS_pread64, (uintptr_t)pages->memory, (uintptr_t)to, size, from);
}

size_t ph_page_reader_copy(const struct ph_page_reader *pages, void *to, uintptr_t from,
                           size_t size) {
    const long count = copy(pages, to, from, size);
    return count > 0 ? (size_t)count : 0;
}

bool ph_page_reader_can_force(const struct ph_page_reader *pages) {
    const long page =
        PH_RAW_SYSCALL(SYS_mmap, 0, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, (uintptr_t)-1);
    if (page < 0)
        return false;
    char byte;
    const bool forces = ph_page_reader_copy(pages, &byte, (uintptr_t)page, 1);
    PH_RAW_SYSCALL(SYS_munmap, (uintptr_t)page, 1);
    return forces;
}

struct reader {
    const struct ph_page_reader *pages;
    struct ph_scan_range region;
    ph_bytes_visitor *visit;
    void *context;
    /* A page that faults is one that the program could not read either. */
    bool skips_faults;
    /* The end of the last piece, then the start of the next, for a pointer that lies in both. */
    alignas(WORD) char seam[2 * WORD];
    size_t seam_tail;
    uintptr_t seam_at;
    struct ph_range sliver; /* pages that are put off: see show_pages */
};

/* `bytes` stands for all of `range`. */
static void show(struct reader *reader, const char *bytes, struct ph_range range) {
    const uintptr_t from = ph_max(range.from, reader->region.from);
    const size_t size = ph_excess(ph_min(range.to, reader->region.to), from);
    if (size == 0)
        return;
    const size_t edge = ph_min(size, WORD - 1);
    bytes += from - range.from;
    if (from == reader->seam_at) {
        memcpy(reader->seam + WORD, bytes, edge);
        reader->visit(reader->context, reader->seam + WORD - reader->seam_tail,
                      reader->seam_tail + edge);
    }
    reader->visit(reader->context, bytes, size);
    memcpy(reader->seam + WORD - edge, bytes + size - edge, edge);
    reader->seam_tail = edge;
    reader->seam_at = from + size;
}

/*
 * Whether a failed copy shows that a page has no contents. Nothing else does without pagemap, or
 * before Linux 6.15, which lists a guard page as swapped. The page's protection must not be the
 * cause.
 */
static bool fault_means_empty(const struct reader *reader) {
    const struct ph_pagemap *pagemap = &reader->pages->pagemap;
    return (pagemap->descriptor < 0 || (!pagemap->reports_guards && ph_kernel_has_guards())) &&
           (reader->region.access != PH_ACCESS_GUARDED || ph_page_reader_can_force(reader->pages));
}

static PH_NOINLINE bool show_copies(struct reader *reader, struct ph_range range) {
    alignas(PH_CACHE_LINE) char buffer[COPY_SIZE];
    for (uintptr_t at = range.from; at < range.to;) {
        const long count = copy(reader->pages, buffer, at, ph_min(range.to - at, sizeof buffer));
        if (count > 0) {
            show(reader, buffer, (struct ph_range){at, at + (size_t)count});
            at += (size_t)count;
        } else if (count == -EIO && (reader->skips_faults || fault_means_empty(reader))) {
            reader->skips_faults = true;
            at = ph_round_up(at + 1, ph_page_size());
        } else {
            return false;
        }
    }
    return true;
}

struct loading {
    struct reader *reader;
    struct ph_range range;
};

static void show_loaded(void *argument) {
    const struct loading *loading = argument;
    show(loading->reader, (const char *)loading->range.from, loading->range);
}

/* For anonymous memory that is resident, or is worth making so. */
static bool show_in_place(struct reader *reader, struct ph_range range) {
    struct loading loading = {reader, range};
    if (!reader->pages->racing) {
        show_loaded(&loading);
        return true;
    }
    return (reader->pages->catches_faults && ph_faults_try(range, show_loaded, &loading)) ||
           show_copies(reader, range);
}

/*
 * A region may take in a few bytes of its neighbour, as each stack's guard does. They are worth
 * copying only if the pages beside them have contents too.
 */
static bool show_pages(void *context, struct ph_range range, bool resident) {
    struct reader *reader = context;
    if (reader->sliver.to == range.from && !show_copies(reader, reader->sliver))
        return false;
    const uintptr_t from = ph_max(range.from, reader->region.from);
    if (ph_min(range.to, reader->region.to) - from < WORD && from != reader->seam_at) {
        reader->sliver = range;
        return true;
    }
    return resident && reader->region.access == PH_ACCESS_PRIVATE ? show_in_place(reader, range)
                                                                  : show_copies(reader, range);
}

bool ph_page_reader_visit(const struct ph_page_reader *pages, struct ph_scan_range region,
                          ph_bytes_visitor *visit, void *context) {
    if (region.from >= region.to)
        return true;
    if (region.access == PH_ACCESS_PLAIN && !pages->racing) {
        visit(context, (const char *)region.from, region.to - region.from);
        return true;
    }
    const size_t page = ph_page_size();
    const struct ph_range range = {ph_round_down(region.from, page), ph_round_up(region.to, page)};
    struct reader reader = {.pages = pages,
                            .region = region,
                            .visit = visit,
                            .context = context,
                            .skips_faults = pages->racing,
                            .seam_at = UINTPTR_MAX};

    if (region.access == PH_ACCESS_PLAIN)
        return show_in_place(&reader,
                             (struct ph_range){ph_round_down(region.from, WORD), region.to});
    if (region.access < PH_ACCESS_SHARED_MEMORY && pages->pagemap.descriptor >= 0) {
        const bool is_anonymous = region.access == PH_ACCESS_PRIVATE;
        return ph_pagemap_find(&pages->pagemap, range,
                               is_anonymous ? PH_PAGES_WRITTEN : PH_PAGES_COPIED, show_pages,
                               &reader);
    }
    reader.skips_faults |= region.access != PH_ACCESS_GUARDED;
    if (region.access == PH_ACCESS_SHARED_MEMORY)
        return ph_shared_pages_find(range, show_pages, &reader);
    return show_copies(&reader, range);
}
