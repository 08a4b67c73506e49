#include "lib/os/vm/maps.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/syscall.h"
#include "lib/os/vm/maps_query.h"
#include "lib/os/vm/shared_pages.h"
#include "policies/arithmetic.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

/* Reading pagemap for this much takes about as long as reading smaps. */
#define LARGE_MAPPING (256 * PH_MIB)
/* Reading a shared page makes it resident, and may allocate it. */
#define MAX_SHARED_TO_READ (1024 * PH_MIB)
/* mincore takes about a tenth of a second for this much. */
#define MAX_SHARED_TO_SEARCH (64 * MAX_SHARED_TO_READ)

const char ph_reason_no_memory[] = "there is no memory in which to list the roots";

static enum ph_mapping_kind kind_of(const struct ph_mapping *mapping,
                                    const struct ph_mapped_file *file) {
    /* The first matching prefix decides. */
    static const struct {
        char prefix[24];
        enum ph_mapping_kind kind;
    } names[] = {
        {"[stack]", PH_MAPPING_MAIN_STACK},
        {"[anon_shmem:", PH_MAPPING_SPARSE_MEMORY},
        {"[v", PH_MAPPING_DEVICE},
        {"[uprobes", PH_MAPPING_DEVICE},
        {"[aio]", PH_MAPPING_RING}, /* as gVisor names it */
        {"[", PH_MAPPING_ANONYMOUS},
        {"anon_inode:[io_uring]", PH_MAPPING_RING},
        {"/[aio]", PH_MAPPING_RING},
        {"/secretmem (deleted)", PH_MAPPING_SECRET},
        {"/memfd:" PH_PAGE_FILE_NAME, PH_MAPPING_MERGED_PAGES},
        {"/memfd:", PH_MAPPING_MEMORY},
        {"/SYSV", PH_MAPPING_MEMORY},
        {"/anon_hugepage", PH_MAPPING_MEMORY},
        {"/dev/zero", PH_MAPPING_SPARSE_MEMORY},
        {"/dev/shm/", PH_MAPPING_SPARSE_MEMORY},
        {"/dev/hugepages", PH_MAPPING_MEMORY},
        {"/dev/", PH_MAPPING_DEVICE},
        {"/sys/", PH_MAPPING_DEVICE},
        {"/proc/", PH_MAPPING_DEVICE},
        {"/dmabuf:", PH_MAPPING_DEVICE},
        {"/", PH_MAPPING_REGULAR_FILE},
        {"anon_inode:", PH_MAPPING_DEVICE},
        {"socket:", PH_MAPPING_DEVICE},
    };
    if (file->path.at == file->path.end)
        return mapping->inode || mapping->shared ? PH_MAPPING_REGULAR_FILE : PH_MAPPING_ANONYMOUS;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (!ph_line_starts(file->path, names[i].prefix))
            continue;
        /* The kernel's own tmpfs is the first file system that it mounts. */
        const bool is_tmpfs = file->major == 0 && file->minor == 1;
        return names[i].kind == PH_MAPPING_MEMORY && is_tmpfs ? PH_MAPPING_SPARSE_MEMORY
                                                              : names[i].kind;
    }
    return PH_MAPPING_REGULAR_FILE;
}

/* A device can have any name, and databases map far more than their files hold, so ask statx. */
static PH_NOINLINE void examine_file(struct ph_mapping *mapping,
                                     const struct ph_mapped_file *file) {
    char path[PATH_MAX];
    const size_t length = ph_min((size_t)(file->path.end - file->path.at), sizeof path - 1);
    memcpy(path, file->path.at, length);
    path[length] = '\0';
    struct statx status = {0};
    if (PH_RAW_SYSCALL(SYS_statx, AT_FDCWD, path, AT_STATX_DONT_SYNC | AT_SYMLINK_NOFOLLOW,
                       STATX_TYPE | STATX_INO | STATX_SIZE, &status) != 0 ||
        status.stx_ino != mapping->inode)
        return;
    if (S_ISCHR(status.stx_mode) || S_ISBLK(status.stx_mode))
        mapping->kind = PH_MAPPING_DEVICE;
    /* The rest of the last page can be written too. */
    const size_t size = ph_excess(ph_round_up(status.stx_size, ph_page_size()), mapping->offset);
    if (size < mapping->range.to - mapping->range.from)
        mapping->contents.to = mapping->range.from + size;
}

void ph_mapping_classify(struct ph_mapping *mapping, struct ph_mapped_file file) {
    mapping->contents = mapping->range;
    mapping->written = SIZE_MAX;
    mapping->kind = kind_of(mapping, &file);
    mapping->is_aio = mapping->kind == PH_MAPPING_RING && ph_line_contains(file.path, "[aio]");
    if (mapping->kind != PH_MAPPING_REGULAR_FILE || !mapping->shared || !mapping->writable)
        return;
    mapping->is_deleted =
        !ph_line_starts(file.path, "/") || ph_line_contains(file.path, " (deleted)");
    examine_file(mapping, &file);
}

/* Parses a line such as "7f00-7f80 rw-p 00002000 fe:01 1234 /path". */
static bool parse_heading(struct ph_line line, struct ph_mapping *mapping,
                          struct ph_mapped_file *file) {
    uint64_t from, to;
    if (!ph_line_number(&line, 16, &from) || !ph_line_consume(&line, "-") ||
        !ph_line_number(&line, 16, &to) || !ph_line_consume(&line, " ") || line.end - line.at < 4 ||
        from >= to)
        return false;
    *mapping = (struct ph_mapping){.range = {from, to},
                                   .readable = line.at[0] == 'r',
                                   .writable = line.at[1] == 'w',
                                   .executable = line.at[2] == 'x',
                                   .shared = line.at[3] == 's'};
    line.at += 4;
    if (!ph_line_number(&line, 16, &mapping->offset) || !ph_line_number(&line, 16, &file->major) ||
        !ph_line_consume(&line, ":") || !ph_line_number(&line, 16, &file->minor) ||
        !ph_line_number(&line, 10, &mapping->inode))
        return false;
    ph_line_skip_spaces(&line);
    file->path = line;
    return true;
}

/* Parses a line of smaps such as "Swap: 12 kB". */
static bool parse_detail(struct ph_line line, struct ph_mapping *mapping) {
    if (ph_line_consume(&line, "VmFlags:")) {
        mapping->has_fault_handler = ph_line_contains(line, " um") || ph_line_contains(line, " ui");
        mapping->is_wiped_on_fork = ph_line_contains(line, " wf");
        mapping->is_locked = ph_line_contains(line, " lo");
        return true;
    }
    /* Where Linux is emulated, the copies of a file's pages may not count as anonymous. */
    if (!ph_line_consume(&line, mapping->writable ? "Rss:" : "Anonymous:") &&
        !ph_line_consume(&line, "Swap:") && !ph_line_consume(&line, "Private_Hugetlb:") &&
        !ph_line_consume(&line, "Shared_Hugetlb:"))
        return true;
    uint64_t kibibytes;
    if (!ph_line_number(&line, 10, &kibibytes))
        return false;
    const size_t before = mapping->written == SIZE_MAX ? 0 : mapping->written;
    return kibibytes < SIZE_MAX / PH_KIB &&
           !__builtin_add_overflow(before, kibibytes * PH_KIB, &mapping->written);
}

bool ph_maps_parse(void *context, struct ph_line line) {
    ph_mapping_vector *mappings = context;
    const size_t count = ph_vector_count(mappings);
    struct ph_mapping *last = count ? &mappings->items[count - 1] : NULL;
    if (line.at < line.end && *line.at >= 'A' && *line.at <= 'Z')
        return last && parse_detail(line, last);

    struct ph_mapping mapping;
    struct ph_mapped_file file;
    if (!parse_heading(line, &mapping, &file))
        return false;
    ph_mapping_classify(&mapping, file);
    /* If the vector has just moved, the kernel may have merged it with the last mapping. */
    if (last && mapping.range.from < last->range.to) {
        if (mapping.range.to <= last->range.to)
            return false;
        mapping.range.from = last->range.to;
        mapping.contents = mapping.range;
    }
    return ph_vector_append(mappings, &mapping, 1);
}

static bool read_file(ph_mapping_vector *mappings, const char *path) {
    ph_vector_clear(mappings);
    return ph_proc_lines(ph_proc_open(AT_FDCWD, path), ph_maps_parse, mappings) &&
           ph_vector_count(mappings);
}

bool ph_maps_read_details(ph_mapping_vector *mappings) {
    return read_file(mappings, PH_PROC "smaps");
}

static bool has_large_mapping(const ph_mapping_vector *mappings) {
    PH_FOR_EACH_ITEM (mapping, mappings)
        if (mapping->range.to - mapping->range.from >= LARGE_MAPPING)
            return true;
    return false;
}

const char *ph_maps_read(ph_mapping_vector *mappings, const struct ph_page_reader *pages,
                         bool needs_details) {
    if (!needs_details && pages->pagemap.descriptor >= 0 && pages->mem_fd >= 0) {
        if (!ph_maps_query(mappings) && !read_file(mappings, PH_PROC "maps"))
            return "/proc/self/maps cannot be read";
        if (pages->pagemap.has_scan_ioctl || !has_large_mapping(mappings))
            return NULL;
    }
    return ph_maps_read_details(mappings) ? NULL : "/proc/self/smaps cannot be read";
}

struct private_search {
    ph_private_mapping_vector *found;
    struct ph_range range;
};

static bool add_if_private(void *context, struct ph_line line) {
    const struct private_search *search = context;
    struct ph_mapping mapping;
    struct ph_mapped_file file;
    if (!parse_heading(line, &mapping, &file))
        return false;
    const struct ph_private_mapping part = {{ph_max(mapping.range.from, search->range.from),
                                             ph_min(mapping.range.to, search->range.to)},
                                            mapping.inode != 0};
    return part.range.from >= part.range.to || !mapping.readable || !mapping.writable ||
           mapping.executable || mapping.shared || ph_vector_append(search->found, &part, 1);
}

bool ph_find_private_mappings(ph_private_mapping_vector *mappings, struct ph_range range) {
    return ph_proc_lines(ph_proc_open(AT_FDCWD, PH_PROC "maps"), add_if_private,
                         &(struct private_search){mappings, range});
}

bool ph_mapping_is_large_file(const struct ph_mapping *mapping) {
    return mapping->kind == PH_MAPPING_REGULAR_FILE && mapping->shared && mapping->writable &&
           !mapping->is_deleted &&
           mapping->contents.to - mapping->contents.from > PH_MAX_FILE_TO_READ;
}

static const char *shared_scan_range(const struct ph_mapping *mapping,
                                     const struct ph_page_reader *pages,
                                     struct ph_scan_range *range) {
    if ((mapping->kind == PH_MAPPING_REGULAR_FILE && !mapping->writable) ||
        ph_mapping_is_large_file(mapping))
        return NULL;
    if (!mapping->readable && !ph_can_read_protected(pages))
        return "a protected shared mapping cannot be read";
    /* To copy a byte, gVisor maps the whole file in 2 MiB pieces, and dies if it cannot. */
    if (pages->pagemap.descriptor < 0 && pages->mem_fd >= 0 &&
        mapping->kind == PH_MAPPING_REGULAR_FILE &&
        mapping->range.to - mapping->range.from > MAX_SHARED_TO_SEARCH)
        return "a shared mapping is too large for this system to read";
    const bool is_sparse = mapping->kind == PH_MAPPING_SPARSE_MEMORY && ph_shared_holes_are_known();
    range->to = mapping->contents.to;
    range->access = is_sparse ? PH_ACCESS_SHARED_MEMORY : PH_ACCESS_EVERY_PAGE;
    return NULL;
}

const char *ph_check_shared_size(const struct ph_scan_range *ranges, size_t count) {
    size_t total[PH_ACCESS_EVERY_PAGE + 1] = {0};
    /* Rounding down leaves out the few bytes by which a range overlaps its neighbours. */
    for (const struct ph_scan_range *range = ranges; range < ranges + count; range++)
        total[range->access] += ph_round_down(range->to - range->from, ph_page_size());
    if (total[PH_ACCESS_EVERY_PAGE] > MAX_SHARED_TO_READ ||
        total[PH_ACCESS_SHARED_MEMORY] > MAX_SHARED_TO_SEARCH)
        return "the shared mappings are too large to search";
    return NULL;
}

const char *ph_mapping_scan_range(const struct ph_mapping *mapping,
                                  const struct ph_page_reader *pages, struct ph_scan_range *range) {
    *range = (struct ph_scan_range){mapping->range.from, mapping->range.from, PH_ACCESS_GUARDED};
    if (mapping->kind == PH_MAPPING_SECRET)
        return "secret memory cannot be read";
    /* What a ring holds is among the kernel's roots. */
    if (mapping->kind == PH_MAPPING_DEVICE || mapping->kind == PH_MAPPING_RING)
        return NULL;
    if (mapping->has_fault_handler && pages->mem_fd < 0)
        return "memory under userfaultfd cannot be read";
    if (mapping->shared)
        return shared_scan_range(mapping, pages, range);
    if (mapping->kind == PH_MAPPING_MERGED_PAGES) {
        *range = (struct ph_scan_range){mapping->range.from, mapping->range.to, PH_ACCESS_MERGED};
        return NULL;
    }
    if (mapping->written) {
        range->from = mapping->contents.from;
        range->to = mapping->contents.to;
    }
    if (mapping->readable)
        range->access =
            mapping->kind < PH_MAPPING_REGULAR_FILE ? PH_ACCESS_PRIVATE : PH_ACCESS_FILE;
    return NULL;
}
