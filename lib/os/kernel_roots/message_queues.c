#include "lib/os/kernel_roots/message_queues.h"

#include "lib/os/core/syscall.h"

#include <fcntl.h>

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

bool ph_may_be_posix_queue(struct ph_line name, uint64_t size) {
    ph_line_consume(&name, "/dev/mqueue");
    return size == STATUS_SIZE && ph_line_consume(&name, "/") && !ph_line_seek(&name, "/");
}

/* A write-only queue's status cannot be read, but then nothing comes back through it either. */
const char *ph_posix_queue_check(int descriptor) {
    char text[STATUS_SIZE];
    const long length =
        PH_RAW_SYSCALL(SYS_pread64, (uintptr_t)descriptor, (uintptr_t)text, sizeof text);
    const struct ph_line status = {text, text + (length > 0 ? length : 0)};
    return ph_line_starts(status, "QSIZE:") && !is_clear(NULL, status) ? in_queue : NULL;
}

const char *ph_system_v_queues_check(void) {
    const int list = ph_proc_open(AT_FDCWD, "/proc/sysvipc/msg");
    /* The kernel has no such queues, or a sandbox hides them. */
    if (list == -ENOENT || list == -EACCES)
        return NULL;
    if (list < 0)
        return "/proc/sysvipc/msg cannot be read";
    return ph_proc_lines(list, is_clear, NULL) ? NULL : in_queue;
}
