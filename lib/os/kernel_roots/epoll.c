#include "lib/os/kernel_roots/epoll.h"

#include "lib/os/core/syscall.h"
#include "lib/os/kernel_roots/epoll_mirror.h"
#include "lib/os/vm/maps.h"

#include <limits.h>
#include <string.h>
#include <sys/epoll.h>

enum {
    /* A set with fewer entries is read in under 300 microseconds. */
    MIN_LARGE_ENTRIES = 256,
    MAX_LARGE_SETS = 16,
    /* Half as much again as an entry's line, so that a set may grow between pauses. */
    TEXT_PER_ENTRY = 128,
};

static struct large_set {
    struct ph_kept_fd fdinfo;
    int descriptor, process;
    struct ph_metadata_mapping text; /* then its values, once it has been read */
    size_t count;
    bool is_read; /* in this pause */
    bool is_used; /* since this pause began */
} large_sets[MAX_LARGE_SETS];

static bool has_added_mirror; /* in this pause */

int ph_epoll_parse(struct ph_line line, uint64_t *data) {
    if (!ph_line_consume(&line, "tfd:"))
        return 0;
    return ph_line_seek(&line, "data:") && ph_line_number(&line, 16, data) ? 1 : -1;
}

static void forget(struct large_set *set) {
    ph_kept_fd_close(&set->fdinfo);
    ph_metadata_unmap(&set->text);
}

size_t ph_epoll_begin(void) {
    has_added_mirror = false;
    size_t count = 0;
    for (struct large_set *set = large_sets; set < large_sets + MAX_LARGE_SETS; set++) {
        if (!set->text.data)
            continue;
        /* A forked child's copy of the descriptor still shows the parent. */
        if (set->is_used && set->process == ph_process_id() && ph_kept_fd_is_open(&set->fdinfo))
            count = (size_t)(set - large_sets) + 1;
        else
            forget(set);
        set->is_read = set->is_used = false;
    }
    return count;
}

void ph_epoll_read_ahead(size_t index) {
    struct large_set *set = &large_sets[index];
    if (!set->text.data)
        return;
    /* The kernel returns all that it has formatted, if there is room. */
    const long length =
        PH_RAW_SYSCALL(SYS_pread64, set->fdinfo.number, set->text.data, set->text.size);
    if (length <= 0 || (size_t)length == set->text.size)
        return;
    /* A line is longer than its value, so the values never overtake the text. */
    uint64_t *values = set->text.data;
    const char *at = set->text.data, *const end = at + length;
    set->count = 0;
    for (const char *stop; (stop = memchr(at, '\n', (size_t)(end - at))); at = stop + 1) {
        const int count = ph_epoll_parse((struct ph_line){at, stop}, &values[set->count]);
        if (count < 0)
            return;
        set->count += (size_t)count;
    }
    set->is_read = at == end;
}

struct reading {
    struct ph_buffer *roots;
    size_t entries, mirrored_entries;
};

static bool add_value(void *context, struct ph_line line) {
    struct reading *reading = context;
    uint64_t descriptor, data;
    const int count = ph_epoll_parse(line, &data);
    if (count <= 0)
        return count == 0;
    reading->entries++;
    reading->mirrored_entries += ph_line_consume(&line, "tfd:") &&
                                 ph_line_number(&line, 10, &descriptor) && descriptor <= INT_MAX &&
                                 ph_epoll_mirror_has_entry((int)descriptor, data);
    return ph_buffer_append(reading->roots, &data, sizeof data);
}

static void keep(int descriptor, int fdinfo, size_t entries) {
    for (struct large_set *set = large_sets; set < large_sets + MAX_LARGE_SETS; set++) {
        if (set->text.data)
            continue;
        set->descriptor = descriptor;
        set->process = ph_process_id();
        set->is_used = ph_kept_fd_dup(&set->fdinfo, fdinfo) &&
                       ph_metadata_grow(&set->text, entries * TEXT_PER_ENTRY);
        if (!set->is_used)
            forget(set);
        return;
    }
}

static bool read_now(struct ph_buffer *roots, int set) {
    struct reading reading = {.roots = roots};
    const int fdinfo = ph_proc_open_fdinfo(set);
    const bool is_read =
        ph_proc_lines_until(UINT64_MAX, fdinfo, add_value, &reading) == PH_READING_DONE;
    if (is_read && reading.entries >= MIN_LARGE_ENTRIES) {
        if (reading.mirrored_entries == reading.entries)
            ph_epoll_mirror_trust(set);
        if (!ph_epoll_mirror_is_trusted(set))
            keep(set, fdinfo, reading.entries);
    }
    ph_close(fdinfo);
    return is_read;
}

static bool read_set(struct ph_buffer *roots, int descriptor) {
    for (struct large_set *set = large_sets; set < large_sets + MAX_LARGE_SETS; set++) {
        if (!set->text.data || !set->is_read || set->descriptor != descriptor)
            continue;
        set->is_used = set->count >= MIN_LARGE_ENTRIES / 2;
        return ph_buffer_append(roots, set->text.data, set->count * sizeof(uint64_t));
    }
    return read_now(roots, descriptor);
}

static bool count_value(void *count, struct ph_line line) {
    *(size_t *)count += ph_epoll_parse(line, &(uint64_t){0}) > 0;
    return true;
}

/* Whether fdinfo lists a set's entries. Under gVisor every set looks empty there. */
static bool shows_data(void) {
    static size_t entries;
    if (entries)
        return true;
    const int set = (int)PH_RAW_SYSCALL(SYS_epoll_create1, EPOLL_CLOEXEC);
    const int entry = (int)PH_RAW_SYSCALL(SYS_epoll_create1, EPOLL_CLOEXEC);
    if (PH_RAW_SYSCALL(SYS_epoll_ctl, set, EPOLL_CTL_ADD, entry, &(struct epoll_event){0}) == 0)
        ph_proc_lines(ph_proc_open_fdinfo(set), count_value, &entries);
    ph_close(set);
    ph_close(entry);
    return entries;
}

static const char *add_mirror(struct ph_buffer *roots) {
    has_added_mirror = has_added_mirror || ph_epoll_mirror_add_data(roots);
    return has_added_mirror ? NULL : ph_reason_no_memory;
}

const char *ph_epoll_add_data(struct ph_buffer *roots, int set) {
    if (ph_epoll_mirror_is_trusted(set))
        return add_mirror(roots);
    const size_t before = roots->length;
    if (!read_set(roots, set))
        return ph_reason_no_fdinfo;
    if (roots->length > before || shows_data())
        return NULL;
    return ph_epoll_mirror_has_set(set) ? add_mirror(roots)
                                        : "the data in an epoll set cannot be seen";
}
