#include "lib/os/vm/sharers.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/output.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/process/threads.h"
#include "lib/os/vm/pagemap.h"

#include <fcntl.h>

struct search {
    int threads, tracer;
    bool may_share;
};

/* Whether a file of /proc failed to open for a reason that says nothing about its process. */
static bool is_inconclusive(int result) {
    return result < 0 && result != -ENOENT && result != -ESRCH && result != -EACCES &&
           result != -EPERM;
}

static bool has_page(int pagemap, const char *page) {
    const struct ph_range range = {(uintptr_t)page, (uintptr_t)page + ph_page_size()};
    struct ph_page_states states;
    return ph_page_states_read(pagemap, range, &states) && (states.own || states.swapped);
}

/* A page comes and goes in a sharer as it does here. kcmp would tell, but containers forbid it. */
static bool may_share(int process) {
    const int pagemap = ph_proc_open(AT_FDCWD, ph_format("/proc/%d/pagemap", process).buffer);
    if (pagemap < 0)
        return is_inconclusive(pagemap);
    char *const page = ph_map(ph_page_size());
    bool follows = true;
    if (page) {
        *(volatile char *)page = 1;
        follows = has_page(pagemap, page) &&
                  (!ph_release_pages(page, ph_page_size()) || !has_page(pagemap, page));
        ph_unmap(page, ph_page_size());
    }
    ph_close(pagemap);
    return follows;
}

static void check_children(void *context, int thread) {
    struct search *search = context;
    const int file = ph_proc_open(search->threads, ph_format("%d/children", thread).buffer);
    search->may_share |= is_inconclusive(file);
    /* The file is one line of any length, with a space after each id. */
    char text[256] = {0};
    int child = 0;
    for (long length; (length = PH_RAW_SYSCALL(SYS_read, file, text, sizeof text)) > 0;) {
        for (const char *at = text; at < text + length && !search->may_share; at++) {
            if (*at == ' ' && child != search->tracer && child != ph_marker_process_id())
                search->may_share = may_share(child);
            child = *at == ' ' ? 0 : 10 * child + (*at - '0');
        }
    }
    ph_close(file);
}

bool ph_child_may_share_memory(int tracer) {
    struct search search = {ph_proc_open(AT_FDCWD, "/proc/self/task"), tracer, false};
    const bool is_listed = ph_proc_numbers(search.threads, check_children, &search);
    ph_close(search.threads);
    return !is_listed || search.may_share;
}
