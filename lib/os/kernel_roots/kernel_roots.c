#include "lib/os/kernel_roots/kernel_roots.h"

#include "lib/os/core/output.h"
#include "lib/os/core/syscall.h"
#include "lib/os/kernel_roots/aio.h"
#include "lib/os/kernel_roots/epoll.h"
#include "lib/os/kernel_roots/epoll_mirror.h"
#include "lib/os/kernel_roots/io_uring_calls.h"
#include "lib/os/kernel_roots/queued_bytes.h"
#include "lib/os/process/parallel.h"
#include "lib/os/vm/write_tracker.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* Timers are numbered from zero, and programs make theirs early and keep them. */
enum { TIMERS_TO_TRY = 64 };

bool ph_kernel_roots_parse(void *roots, struct ph_line line) {
    if (ph_line_consume(&line, "signal:")) {
        if (!ph_line_seek(&line, "/"))
            return false;
    } else if (!ph_line_consume(&line, "eventfd-count:")) {
        return true;
    }
    uint64_t value;
    return ph_line_number(&line, 16, &value) && ph_buffer_append(roots, &value, sizeof value);
}

static bool find_timers(struct ph_buffer *roots) {
    const int descriptor = ph_proc_open(AT_FDCWD, "/proc/self/timers");
    if (descriptor != -ENOENT)
        return ph_proc_lines(descriptor, ph_kernel_roots_parse, roots);
    /* Without CONFIG_CHECKPOINT_RESTORE the file is missing, so succeed only if no timer exists. */
    for (uintptr_t timer = 0; timer < TIMERS_TO_TRY; timer++)
        if (PH_RAW_SYSCALL(SYS_timer_getoverrun, timer) >= 0)
            return false;
    return true;
}

/*
 * Message queues. A message cannot be read without being dequeued, so any that this process may
 * have sent leaves the roots incomplete.
 */

/* The size that the kernel gives every POSIX queue, and the most text that it has for one. */
enum { STATUS_SIZE = 80 };

static const char in_queue[] = "the kernel may hold pointers for a message queue";

/* Parses "QSIZE:8 NOTIFY:0 SIGNO:10 NOTIFY_PID:77". The value given to mq_notify is not shown. */
static bool posix_queue_is_clear(struct ph_line line, uint64_t process) {
    uint64_t bytes, notified;
    return ph_line_number(&line, 10, &bytes) && bytes < sizeof(void *) &&
           ph_line_seek(&line, "NOTIFY_PID:") && ph_line_number(&line, 10, &notified) &&
           notified != process;
}

/* Only the last sender is known. The last receiver may have sent an earlier message. */
static bool system_v_queue_is_clear(struct ph_line line, uint64_t process) {
    enum { KEY, ID, MODE, BYTES, MESSAGES, SENDER, RECEIVER, COLUMNS };
    uint64_t column[COLUMNS];
    ph_line_consume(&line, "-");
    for (size_t index = 0; index < COLUMNS; index++)
        if (!ph_line_number(&line, 10, &column[index]))
            return false;
    /* Even an empty message counts, since its type is a word that could be a pointer. */
    return column[MESSAGES] == 0 || (column[SENDER] != process && column[RECEIVER] != process);
}

bool ph_queue_holds_no_pointer(struct ph_line line, uint64_t process) {
    ph_line_skip_spaces(&line);
    if (ph_line_consume(&line, "QSIZE:"))
        return posix_queue_is_clear(line, process);
    return ph_line_starts(line, "key") || system_v_queue_is_clear(line, process);
}

static bool is_clear(void *unused, struct ph_line line) {
    (void)unused;
    return ph_queue_holds_no_pointer(line, (uint64_t)ph_process_id());
}

/* Whether a regular file with no device may be a POSIX queue. */
static bool may_be_posix_queue(struct ph_line name, uint64_t size) {
    ph_line_consume(&name, "/dev/mqueue");
    return size == STATUS_SIZE && ph_line_consume(&name, "/") && !ph_line_contains(name, "/");
}

/* A write-only queue's status cannot be read, but then nothing comes back through it either. */
static const char *check_posix_queue(int descriptor) {
    char text[STATUS_SIZE];
    const long length = PH_RAW_SYSCALL(SYS_pread64, descriptor, text, sizeof text);
    const struct ph_line status = {text, text + (length > 0 ? length : 0)};
    return ph_line_starts(status, "QSIZE:") && !is_clear(NULL, status) ? in_queue : NULL;
}

static const char *check_system_v_queues(void) {
    const int list = ph_proc_open(AT_FDCWD, "/proc/sysvipc/msg");
    /* The kernel has no such queues, or a sandbox hides them. */
    if (list == -ENOENT || list == -EACCES)
        return NULL;
    if (list < 0)
        return "/proc/sysvipc/msg cannot be read";
    return ph_proc_lines(list, is_clear, NULL) ? NULL : in_queue;
}

/* Descriptors. */

enum {
    MISCELLANEOUS_MAJOR = 10,
    FUSE_MINOR = 229,
    /* Sifting this many takes 100 to 500 microseconds, and starting a task about 30. */
    BLOCKS_PER_HELPER = 16,
};

struct search {
    struct ph_kernel_roots *kernel;
    struct ph_buffer *roots;
    int fd_directory;
    size_t large_sets;
    bool handles_faults;
};

static const char *examine_eventfd(struct ph_buffer *roots, int descriptor) {
    const size_t before = roots->length;
    if (!ph_proc_lines(ph_proc_open_fdinfo(descriptor), ph_kernel_roots_parse, roots))
        return ph_reason_no_fdinfo;
    /* gVisor leaves the counter out. It is 0 if a read would block. */
    if (roots->length > before || !(ph_poll_events(descriptor) & POLLIN))
        return NULL;
    /* Event loops leave theirs above 0. Putting the count back can only wake one needlessly. */
    uint64_t count = 0;
    if (!(PH_RAW_SYSCALL(SYS_fcntl, descriptor, F_GETFL) & O_NONBLOCK) ||
        PH_RAW_SYSCALL(SYS_read, descriptor, &count, sizeof count) != sizeof count)
        return "an eventfd's counter cannot be seen";
    PH_RAW_SYSCALL(SYS_write, descriptor, &count, sizeof count);
    return ph_buffer_append(roots, &count, sizeof count) ? NULL : ph_reason_no_memory;
}

/* Examines a descriptor, such as an anonymous inode, whose kind shows only in its link's name. */
static const char *examine_by_name(struct search *search, int descriptor, uint64_t size) {
    char name[32];
    const long length = PH_RAW_SYSCALL(SYS_readlinkat, search->fd_directory,
                                       ph_format("%d", descriptor).buffer, name, sizeof name);
    if (length < 0)
        return length == -ENAMETOOLONG ? NULL : "a descriptor cannot be identified";
    struct ph_line line = {name, name + length};
    if (may_be_posix_queue(line, size))
        return check_posix_queue(descriptor);
    if (!ph_line_consume(&line, "anon_inode:"))
        return NULL;
    if (ph_line_starts(line, "[io_uring]"))
        return ph_rings_add_descriptor(&search->kernel->rings, descriptor);
    if (ph_line_starts(line, "[eventpoll]"))
        return ph_epoll_add_data(search->roots, descriptor);
    search->handles_faults |=
        ph_line_starts(line, "[userfaultfd]") && !ph_write_tracker_has_descriptor(descriptor);
    return ph_line_starts(line, "[eventfd]") ? examine_eventfd(search->roots, descriptor) : NULL;
}

static const char *examine(struct search *search, int descriptor) {
    /* A plain fstat may ask a FUSE server, which could be one of the stopped threads. */
    struct statx status = {0};
    if (PH_RAW_SYSCALL(SYS_statx, descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                       STATX_TYPE | STATX_SIZE, &status) != 0) {
        struct stat plain = {0};
        if (PH_RAW_SYSCALL(SYS_fstat, descriptor, &plain) != 0)
            return examine_by_name(search, descriptor, 0);
        status.stx_mode = (uint16_t)plain.st_mode;
        status.stx_size = (uint64_t)plain.st_size;
        status.stx_rdev_major = major(plain.st_rdev);
        status.stx_rdev_minor = minor(plain.st_rdev);
    }
    switch (status.stx_mode & S_IFMT) {
    case S_IFIFO:
        return ph_copy_pipe_bytes(search->roots, descriptor);
    case S_IFSOCK:
        return ph_vector_push(&search->kernel->sockets, descriptor) ? NULL : ph_reason_no_memory;
    case S_IFCHR:
        search->kernel->descriptors.must_not_poll |=
            status.stx_rdev_major == MISCELLANEOUS_MAJOR && status.stx_rdev_minor == FUSE_MINOR;
        return NULL;
    case S_IFREG:
        /* An anonymous inode has no device and no size. */
        if (status.stx_dev_major || (status.stx_size && status.stx_size != STATUS_SIZE))
            return NULL;
        return examine_by_name(search, descriptor, status.stx_size);
    case 0:
        return examine_by_name(search, descriptor, status.stx_size);
    default:
        return NULL;
    }
}

/* The longest jobs come first. */
static void read_in_bulk(void *context, size_t index) {
    const struct search *search = context;
    if (index < search->large_sets)
        ph_epoll_read_ahead(index);
    else
        ph_descriptors_sift(&search->kernel->descriptors, index - search->large_sets);
}

static const char *examine_descriptors(struct search *search) {
    struct ph_descriptors *descriptors = &search->kernel->descriptors;
    search->large_sets = ph_epoll_begin();
    size_t blocks;
    if (!ph_descriptors_begin(descriptors, search->fd_directory, &blocks))
        return "/proc/self/fd cannot be read";
    ph_run_in_parallel(read_in_bulk, search, search->large_sets + blocks,
                       search->large_sets + blocks / BLOCKS_PER_HELPER);
    if (!ph_descriptors_end(descriptors))
        return ph_reason_no_memory;
    PH_FOR_EACH_ITEM (descriptor, &descriptors->unsifted) {
        const char *reason =
            *descriptor == search->fd_directory ? NULL : examine(search, *descriptor);
        if (reason)
            return reason;
    }
    return ph_copy_socket_bytes(search->roots, &search->kernel->sockets,
                                &descriptors->empty_sockets);
}

static bool is_started;

void ph_kernel_roots_start(void) {
    is_started = true;
    ph_watch_libc_calls();
    ph_io_uring_watch_liburing();
}

void ph_kernel_roots_start_late(void) {
    if (is_started || !__libc_single_threaded)
        return;
    ph_epoll_mirror_note_late_start();
    ph_kernel_roots_start();
}

const char *ph_kernel_roots_find(struct ph_kernel_roots *kernel, struct ph_buffer *values,
                                 bool *handles_faults) {
    stack_t signal_stack = {0};
    PH_RAW_SYSCALL(SYS_sigaltstack, 0, &signal_stack);
    if (!ph_buffer_append(values, &signal_stack.ss_sp, sizeof signal_stack.ss_sp))
        return ph_reason_no_memory;
    if (!find_timers(values))
        return "/proc/self/timers cannot be read";
    const char *reason = check_system_v_queues();
    if (reason)
        return reason;

    ph_vector_clear(&kernel->sockets);
    ph_rings_begin(&kernel->rings, values);
    struct search search = {kernel, values, ph_proc_open(AT_FDCWD, PH_PROC "fd"), 0, false};
    reason = examine_descriptors(&search);
    ph_close(search.fd_directory);
    *handles_faults = search.handles_faults;
    return reason;
}

const char *ph_kernel_roots_find_mapped(struct ph_kernel_roots *kernel, struct ph_buffer *values,
                                        const ph_mapping_vector *mappings) {
    PH_FOR_EACH_ITEM (mapping, mappings) {
        const char *reason = mapping->is_aio ? ph_aio_add_events(values, mapping) : NULL;
        if (reason)
            return reason;
    }
    return ph_rings_end(&kernel->rings, mappings);
}
