#include "lib/mark/roots.h"

#include "lib/heap/thread/thread.h"
#include "lib/os/core/output.h"
#include "lib/os/core/syscall.h"
#include "lib/os/vm/dead_stack.h"
#include "lib/os/vm/mangling.h"
#include "lib/os/vm/trim.h"
#include "lib/os/vm/write_tracker.h"

#include <fcntl.h>

/* Without pagemap every page is read, and this many unwritten bytes take a quarter of a second. */
#define MAX_BLANK_TO_READ (1024 * PH_MIB)

/* Scanning this much takes about as long as asking which of its pages were written. */
#define MAX_PLAIN_ROOT (64 * PH_KIB)

static struct ph_range range_of(const void *start, size_t size) {
    return (struct ph_range){(uintptr_t)start, (uintptr_t)start + size};
}

static bool has_metadata(size_t tag) {
    return tag != PH_TAG_UNKNOWN;
}

/* Old copies of the directory are not excluded: they hold no addresses, and are small. */
static bool exclude_heap(ph_range_vector *excluded, const struct ph_space *space) {
    bool fits = ph_ranges_add(excluded, range_of(space, sizeof *space));
    if (space->directory_slices > PH_FIRST_DIRECTORY_SLICES)
        fits &= ph_ranges_add(
            excluded, (struct ph_range){(uintptr_t)ph_tags(space), (uintptr_t)space->index.top});
    for (struct ph_slice_range slices = {0}; ph_next_slice_range(space, ph_is_mapped, &slices);)
        fits &= ph_ranges_add(excluded, ph_addresses_of(space, slices));
    for (struct ph_slice_range slices = {0}; ph_next_slice_range(space, has_metadata, &slices);)
        fits &= ph_ranges_add(
            excluded, (struct ph_range){(uintptr_t)ph_metadata_block(space, slices.to - 1),
                                        (uintptr_t)(ph_metadata_block(space, slices.from) + 1)});
    for (const struct ph_registry_batch *batch = ph_registry_batches; batch; batch = batch->next)
        fits &= ph_ranges_add(excluded, range_of(batch, batch->size));
    return fits;
}

static size_t metadata_bytes(void) {
    size_t total = 0;
    for (const struct ph_metadata_mapping *each = ph_metadata_mappings; each; each = each->next)
        total += each->size;
    return total;
}

/*
 * Lists all mappings, and excludes the metadata mappings. Both lists are themselves metadata, so
 * they agree only if no metadata grew while they were being made.
 */
static const char *list_mappings(struct ph_roots *roots, const struct ph_page_reader *pages,
                                 bool in_detail) {
    size_t before;
    do {
        before = metadata_bytes();
        const char *reason = ph_maps_read(&roots->mappings, pages, in_detail);
        if (reason && before == metadata_bytes())
            return reason;
        ph_vector_clear(&roots->excluded);
        for (const struct ph_metadata_mapping *each = ph_metadata_mappings; each; each = each->next)
            if (!ph_ranges_add(&roots->excluded, range_of(each->data, each->size)))
                return ph_reason_no_memory;
    } while (before != metadata_bytes());
    return NULL;
}

static bool is_narrow(const struct ph_roots *roots) {
    return roots->policy && roots->policy->is_narrow;
}

static bool is_private_writable(const struct ph_mapping *mapping) {
    return mapping->kind < PH_MAPPING_REGULAR_FILE && mapping->readable && mapping->writable &&
           !mapping->shared && !mapping->has_fault_handler;
}

static bool exclude_dead_stack(struct ph_roots *roots, const struct ph_space *space,
                               const struct ph_page_reader *pages, struct ph_stack_state stack) {
    const struct ph_mapping *mapping = ph_roots_mapping_from(roots, stack.top);
    if (!mapping || mapping->range.from > stack.top || !is_private_writable(mapping) ||
        ph_is_mapped(ph_tag_at(space, (const void *)stack.top)))
        return true;
    return ph_ranges_add(&roots->excluded, ph_dead_stack(pages, mapping, stack));
}

/*
 * Appends a range, and joins or overlaps it with an adjacent one: a pointer may lie across the
 * border of two mappings, as between a program's data and its bss.
 */
static bool add_scan_range(ph_scan_range_vector *scan_ranges, struct ph_scan_range range) {
    const size_t count = ph_vector_count(scan_ranges);
    struct ph_scan_range *last = count ? &scan_ranges->items[count - 1] : NULL;
    if (last && last->to == range.from) {
        if (last->access == range.access) {
            last->to = range.to;
            return true;
        }
        const size_t overlap = sizeof(void *) - 1;
        if (last->access > range.access)
            last->to += overlap;
        else
            range.from -= overlap;
    }
    return ph_vector_push(scan_ranges, range);
}

static bool add_file_pages(void *context, struct ph_range pages, bool resident) {
    (void)resident;
    struct ph_roots *roots = context;
    roots->file_bytes += pages.to - pages.from;
    return ph_vector_push(&roots->scan_ranges, {pages.from, pages.to, PH_ACCESS_EVERY_PAGE});
}

/* A large file is no root, but the few pages of it that a program has used are cheap to read. */
static void add_large_file(struct ph_roots *roots, const struct ph_page_reader *pages,
                           const struct ph_mapping *mapping) {
    const size_t count = ph_vector_count(&roots->scan_ranges), bytes = roots->file_bytes;
    if (!pages->pagemap.has_scan_ioctl || bytes >= PH_MAX_FILE_TO_READ ||
        ph_pagemap_find_first(&pages->pagemap, mapping->contents, PH_PAGES_PRESENT,
                              PH_MAX_FILE_TO_READ - bytes, add_file_pages,
                              roots) == mapping->contents.to)
        return;
    ph_vector_set_count(&roots->scan_ranges, count);
    roots->file_bytes = bytes;
}

/* Adds the parts of a range that are not `left_out`, and counts their bytes. */
static bool add_parts(struct ph_roots *roots, struct ph_scan_range whole,
                      const ph_range_vector *left_out, size_t *size) {
    /* Of a file, a narrow policy selects only what the program itself loads from. */
    const bool may_load = is_narrow(roots) && whole.access == PH_ACCESS_FILE;
    for (struct ph_range part = {.to = whole.from}; part.to < whole.to;) {
        part = ph_ranges_first_gap(left_out, (struct ph_range){part.to, whole.to});
        *size += part.to - part.from;
        const enum ph_access access =
            may_load && part.to - part.from <= MAX_PLAIN_ROOT ? PH_ACCESS_PLAIN : whole.access;
        if (part.from < part.to &&
            !add_scan_range(&roots->scan_ranges,
                            (struct ph_scan_range){part.from, part.to, access}))
            return false;
    }
    return true;
}

/* Returns the ranges that are no roots in a mapping. */
static const ph_range_vector *left_out_of(const struct ph_roots *roots,
                                          const struct ph_space *space,
                                          const struct ph_mapping *mapping) {
    static const ph_range_vector nothing;
    if (!mapping->shared)
        return &roots->excluded;
    /* Shared memory is a root even within the heap, where the marker sees only private pages. */
    return !roots->policy || ph_is_mapped(ph_tag_at(space, (const void *)mapping->range.from))
               ? &nothing
               : &roots->policy->unsearched;
}

static const char *add_mapping(struct ph_roots *roots, const struct ph_space *space,
                               const struct ph_page_reader *pages, const struct ph_mapping *mapping,
                               size_t *blank) {
    const ph_range_vector *left_out = left_out_of(roots, space, mapping);
    if (ph_ranges_first_gap(left_out, mapping->range).from == mapping->range.to)
        return NULL;
    struct ph_scan_range whole;
    const char *reason = ph_mapping_scan_range(mapping, pages, &whole);
    if (reason)
        return reason;
    if (ph_mapping_is_large_file(mapping) && !is_narrow(roots))
        add_large_file(roots, pages, mapping);
    size_t size = 0;
    if (!add_parts(roots, whole, left_out, &size))
        return ph_reason_no_memory;
    *blank += mapping->shared ? 0 : ph_excess(size, mapping->written);
    return NULL;
}

/* Whether the space can have made a mapping. A persistent space maps its slices from its file. */
static bool suits_space(const struct ph_space *space, struct ph_mapping mapping) {
    if (space->maps_file && ph_is_mapped(ph_tag_at(space, (const void *)mapping.range.from)))
        mapping.kind = PH_MAPPING_ANONYMOUS;
    return is_private_writable(&mapping);
}

static void trim_mappings(struct ph_roots *roots, const struct ph_space *space,
                          const struct ph_page_reader *pages) {
    const struct ph_range heap =
        ph_addresses_of(space, (struct ph_slice_range){0, ph_slice_count(space)});
    PH_FOR_EACH_ITEM (mapping, &roots->mappings)
        mapping->wants_trimming =
            !mapping->shared && mapping->kind <= PH_MAPPING_REGULAR_FILE &&
            mapping->kind != PH_MAPPING_MERGED_PAGES &&
            (mapping->range.to <= heap.from || mapping->range.from >= heap.to);
    ph_trim_mappings(&roots->mappings, &pages->pagemap);
}

static const char *find_scan_ranges(struct ph_roots *roots, const struct ph_space *space,
                                    const struct ph_page_reader *pages) {
    size_t blank = 0;
    roots->file_bytes = 0;
    if (!is_narrow(roots))
        trim_mappings(roots, space, pages);
    PH_FOR_EACH_ITEM (mapping, &roots->mappings) {
        const char *reason = add_mapping(roots, space, pages, mapping, &blank);
        if (reason)
            return reason;
        if (suits_space(space, *mapping) &&
            !ph_ranges_add(&roots->private_writable, mapping->range))
            return ph_reason_no_memory;
    }
    /* No barrier sees the kernel write to a pinned page, and none tracks a range of this kind. */
    PH_FOR_EACH_ITEM (buffer, &roots->kernel.rings.buffers)
        if (!is_narrow(roots) &&
            !ph_vector_push(&roots->scan_ranges, {buffer->from, buffer->to, PH_ACCESS_GUARDED}))
            return ph_reason_no_memory;
    if (pages->pagemap.descriptor < 0 && blank > MAX_BLANK_TO_READ)
        return "/proc/self/pagemap cannot be read, and the mappings are too sparse without it";
    return ph_check_shared_size(roots->scan_ranges.items, ph_vector_count(&roots->scan_ranges));
}

struct guard_search {
    ph_range_vector *found;
    const struct ph_page_reader *pages;
};

/* An older pagemap cannot tell guards from swapped pages, but only swapped pages can be read. */
static bool add_guards(void *context, struct ph_range range, bool resident) {
    (void)resident;
    const struct guard_search *search = context;
    if (search->pages->pagemap.reports_guards)
        return ph_ranges_add(search->found, range);
    const size_t size = ph_page_size();
    for (uintptr_t page = range.from; page < range.to; page += size) {
        char byte;
        if (!ph_page_reader_copy(search->pages, &byte, page, 1) &&
            !ph_ranges_add(search->found, (struct ph_range){page, page + size}))
            return false;
    }
    return true;
}

const char *ph_roots_find_guards(struct ph_roots *roots, const struct ph_space *space,
                                 const struct ph_page_reader *pages) {
    const bool has_pagemap = pages->pagemap.descriptor >= 0;
    if (!pages->pagemap.reports_guards && !ph_kernel_has_guards())
        return NULL;
    for (struct ph_slice_range slices = {0};
         ph_next_slice_range(space, has_pagemap ? ph_is_mapped : ph_is_taken, &slices);) {
        const struct ph_range range = ph_addresses_of(space, slices);
        if (has_pagemap ? !ph_pagemap_find(&pages->pagemap, range, PH_PAGES_GUARDS, add_guards,
                                           &(struct guard_search){&roots->altered, pages})
                        : ph_range_has_guard(range))
            return "the guard pages in the heap cannot be found";
    }
    ph_ranges_normalize(&roots->altered);
    return NULL;
}

static const char *find_altered(struct ph_roots *roots, const struct ph_space *space) {
    ph_ranges_normalize(&roots->private_writable);
    for (struct ph_slice_range slices = {0}; ph_next_slice_range(space, ph_is_mapped, &slices);)
        if (!ph_ranges_add_gaps(&roots->altered, &roots->private_writable,
                                ph_addresses_of(space, slices)))
            return ph_reason_no_memory;
    return NULL;
}

/* Lists the mappings, and the roots that the kernel holds. */
static const char *search_process(struct ph_roots *roots, const struct ph_page_reader *pages) {
    if (!ph_mangling().is_known)
        return "this libc's setjmp disguises pointers in an unknown way";
    const char *reason =
        ph_kernel_roots_find(&roots->kernel, &roots->kernel_values, &roots->has_userfaultfd);
    roots->descriptors = ph_vector_count(&roots->kernel.descriptors.unsifted) +
                         ph_vector_count(&roots->kernel.descriptors.empty_sockets);
    /* Only the detailed list shows where a load would wait for a stopped userfaultfd handler. */
    if (!reason)
        reason = list_mappings(roots, pages, roots->has_userfaultfd);
    return reason ? reason
                  : ph_kernel_roots_find_mapped(&roots->kernel, &roots->kernel_values,
                                                &roots->mappings);
}

static bool exclude_by_policy(struct ph_roots *roots) {
    struct ph_root_policy *policy = roots->policy;
    return !policy || (ph_root_policy_resolve(policy, &roots->mappings) &&
                       ph_vector_append(&roots->excluded, policy->unsearched.items,
                                        ph_vector_count(&policy->unsearched)));
}

static bool is_covered(const struct ph_roots *roots, struct ph_range range) {
    const struct ph_range gap = ph_ranges_first_gap(&roots->excluded, range);
    return gap.from == range.from && gap.to == range.to &&
           ph_ranges_first_gap(&roots->private_writable, range).from == range.to;
}

/* Adds the readable parts of a range. A stack that is named may have a guard page. */
static bool add_readable(struct ph_roots *roots, struct ph_range range) {
    for (const struct ph_mapping *mapping;
         range.from < range.to && (mapping = ph_roots_mapping_from(roots, range.from)) &&
         mapping->range.from < range.to;
         range.from = mapping->range.to) {
        const struct ph_scan_range part = {ph_max(range.from, mapping->range.from),
                                           ph_min(range.to, mapping->range.to), PH_ACCESS_PLAIN};
        if (mapping->readable && !add_scan_range(&roots->scan_ranges, part))
            return false;
    }
    return true;
}

/* Adds the ranges that the program has named, where the search of the mappings passes them by. */
static bool add_named(struct ph_roots *roots) {
    PH_FOR_EACH_ITEM (named, &roots->policy->named)
        if (!is_covered(roots, *named) && !add_readable(roots, *named))
            return false;
    return true;
}

const char *ph_roots_find(struct ph_roots *roots, const struct ph_space *space,
                          const struct ph_page_reader *pages, const struct ph_stack_state *stacks,
                          size_t count) {
    ph_vector_clear(&roots->scan_ranges);
    ph_vector_clear(&roots->altered);
    ph_vector_clear(&roots->private_writable);
    roots->kernel_values.length = roots->descriptors = 0;
    roots->has_userfaultfd = false;
    const char *reason =
        is_narrow(roots) ? list_mappings(roots, pages, false) : search_process(roots, pages);
    if (reason)
        return reason;
    bool fits = exclude_heap(&roots->excluded, space) && exclude_by_policy(roots);
    for (size_t i = 0; i < count; i++)
        fits &= exclude_dead_stack(roots, space, pages, stacks[i]);
    if (!fits)
        return ph_reason_no_memory;
    ph_ranges_normalize(&roots->excluded);

    reason = find_scan_ranges(roots, space, pages);
    if (!reason)
        reason = find_altered(roots, space);
    return reason || !roots->policy || add_named(roots) ? reason : ph_reason_no_memory;
}

struct descriptor_search {
    int directory;
    bool is_found;
};

static void look_for_userfaultfd(void *context, int descriptor) {
    struct descriptor_search *search = context;
    char name[32];
    const long length = PH_RAW_SYSCALL(SYS_readlinkat, search->directory,
                                       ph_format("%d", descriptor).buffer, name, sizeof name);
    search->is_found |=
        length > 0 &&
        ph_line_starts((struct ph_line){name, name + length}, "anon_inode:[userfaultfd]") &&
        !ph_write_tracker_has_descriptor(descriptor);
}

bool ph_roots_have_userfaultfd(const struct ph_roots *roots) {
    if (!is_narrow(roots))
        return roots->has_userfaultfd;
    struct descriptor_search search = {ph_proc_open(AT_FDCWD, PH_PROC "fd"), false};
    const bool is_listed = ph_proc_numbers(search.directory, look_for_userfaultfd, &search);
    ph_close(search.directory);
    return search.is_found || !is_listed;
}
