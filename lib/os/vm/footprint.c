#include "lib/os/vm/footprint.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/output.h"
#include "lib/os/core/syscall.h"
#include "lib/os/file/proc.h"
#include "policies/arithmetic.h"

#include <fcntl.h>
#include <sys/sysinfo.h>

/* The first of the numbers that a short file starts with. False if it has fewer. */
static bool read_numbers(int descriptor, uint64_t *numbers, size_t count) {
    char text[128] = {0};
    const long length =
        PH_SYSCALL(SYS_pread64, (uintptr_t)descriptor, (uintptr_t)text, sizeof text, 0);
    struct ph_line line = {text, text + (length > 0 ? length : 0)};
    for (size_t index = 0; index < count; index++)
        if (!ph_line_number(&line, 10, &numbers[index]))
            return false;
    return true;
}

/* A group is bound by those above it too. */
static void lower_to_groups(size_t *limit, const char *mount, struct ph_line group,
                            const char *file) {
    for (const char *end = group.end; end >= group.at; end--) {
        if ((end != group.end && *end != '/') || end - group.at > PH_OUTPUT_BUFFER / 2)
            continue;
        struct ph_output path = {.descriptor = -1};
        ph_print(&path, "%s%.*s/%s", mount, (int)(end - group.at), group.at, file);
        const int descriptor = ph_proc_open(AT_FDCWD, path.buffer);
        uint64_t value;
        if (read_numbers(descriptor, &value, 1))
            *limit = ph_min(*limit, value);
        ph_close(descriptor);
    }
}

static bool visit_group(void *limit, struct ph_line line) {
    if (ph_line_consume(&line, "0::")) {
        lower_to_groups(limit, "/sys/fs/cgroup", line, "memory.max");
        lower_to_groups(limit, "/sys/fs/cgroup", line, "memory.high");
    } else if (ph_line_seek(&line, ":memory:")) {
        lower_to_groups(limit, "/sys/fs/cgroup/memory", line, "memory.limit_in_bytes");
    }
    return true;
}

size_t ph_memory_limit(void) {
    struct sysinfo system = {0};
    size_t limit = PH_SYSCALL(SYS_sysinfo, (uintptr_t)&system) == 0
                       ? system.totalram * system.mem_unit
                       : SIZE_MAX;
    ph_proc_lines(ph_proc_open(AT_FDCWD, PH_PROC "cgroup"), visit_group, &limit);
    return limit;
}

size_t ph_anonymous_bytes(struct ph_kept_fd *statm) {
    if (!ph_kept_fd_is_open(statm)) {
        const int descriptor = ph_proc_open(AT_FDCWD, "/proc/self/statm");
        ph_kept_fd_dup(statm, descriptor);
        ph_close(descriptor);
    }
    enum { SIZE, RESIDENT, OF_FILES, FIELDS };
    uint64_t pages[FIELDS];
    /* All are zero once the first thread has ended. */
    if (!read_numbers(statm->number, pages, FIELDS) || !pages[SIZE])
        return SIZE_MAX;
    return ph_excess(pages[RESIDENT], pages[OF_FILES]) * ph_page_size();
}

struct search {
    struct ph_buffer *mappings;
    struct ph_range range;
};

static bool visit_mapping(void *context, struct ph_line line) {
    const struct search *search = context;
    uint64_t from, to, ignored, inode;
    if (!ph_line_number(&line, 16, &from) || !ph_line_consume(&line, "-") ||
        !ph_line_number(&line, 16, &to))
        return false;
    struct ph_private_mapping mapping = {
        .range = {ph_max(from, search->range.from), ph_min(to, search->range.to)}};
    if (mapping.range.from >= mapping.range.to || !ph_line_consume(&line, " rw-p"))
        return true;
    if (!ph_line_seek(&line, ":") || !ph_line_number(&line, 16, &ignored) ||
        !ph_line_number(&line, 10, &inode))
        return false;
    mapping.is_file_backed = inode != 0;
    return ph_buffer_append(search->mappings, &mapping, sizeof mapping);
}

bool ph_find_private_mappings(struct ph_buffer *mappings, struct ph_range range) {
    return ph_proc_lines(ph_proc_open(AT_FDCWD, PH_PROC "maps"), visit_mapping,
                         &(struct search){mappings, range});
}
