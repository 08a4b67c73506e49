#include "lib/os/vm/footprint.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/output.h"
#include "lib/os/core/syscall.h"
#include "lib/os/file/proc.h"
#include "policies/arithmetic.h"

#include <sys/sysinfo.h>

/* Reads `count` numbers from the start of a short file. Returns false if it has fewer. */
static bool read_numbers(int descriptor, uint64_t *numbers, size_t count) {
    char text[128] = {0};
    const long length = PH_SYSCALL(SYS_pread64, descriptor, text, sizeof text, 0);
    struct ph_line line = {text, text + (length > 0 ? length : 0)};
    for (size_t index = 0; index < count; index++)
        if (!ph_line_number(&line, 10, &numbers[index]))
            return false;
    return true;
}

/* Lowers `limit` to the value of `file` in a control group and in each of its ancestors. */
static void lower_to_groups(size_t *limit, const char *mount, struct ph_line group,
                            const char *file) {
    for (const char *end = group.end; end >= group.at; end--) {
        if ((end != group.end && *end != '/') || end - group.at > PH_OUTPUT_BUFFER / 2)
            continue;
        const struct ph_output path =
            ph_format("%s%.*s/%s", mount, (int)(end - group.at), group.at, file);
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
    size_t limit =
        PH_SYSCALL(SYS_sysinfo, &system) == 0 ? system.totalram * system.mem_unit : SIZE_MAX;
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
    /* All fields are zero once the main thread has ended. */
    if (!read_numbers(statm->number, pages, FIELDS) || !pages[SIZE])
        return SIZE_MAX;
    return ph_excess(pages[RESIDENT], pages[OF_FILES]) * ph_page_size();
}
