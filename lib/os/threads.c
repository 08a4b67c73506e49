#include "lib/os/threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { PATH_SIZE = 48 };

static char *put_text(char *to, const char *text) {
    while ((*to = *text++))
        to++;
    return to;
}

static char *put_number(char *to, int number) {
    int unit = 1;
    while (number / unit >= 10)
        unit *= 10;
    for (; unit > 0; unit /= 10)
        *to++ = (char)('0' + number / unit % 10);
    *to = '\0';
    return to;
}

static uint64_t to_number(const char *text, size_t base) {
    static const char digits[] = "0123456789abcdef";
    uint64_t number = 0;
    for (const char *digit; (digit = memchr(digits, *text, base)); text++)
        number = number * base + (size_t)(digit - digits);
    return number;
}

/* The directory has a link for each thread, besides the usual two. */
static size_t count_at(int directory, const char *path) {
    struct stat status = {0};
    PH_BARE_CALL(SYS_newfstatat, (uintptr_t)directory, (uintptr_t)path, (uintptr_t)&status,
                 AT_EMPTY_PATH);
    return status.st_nlink > 2 ? status.st_nlink - 2 : 0;
}

size_t ph_own_thread_count(void) {
    return count_at(AT_FDCWD, "/proc/self/task");
}

size_t ph_threads_count(int threads) {
    return count_at(threads, "");
}

struct link {
    char text[PATH_SIZE];
};

static struct link read_link(const char *path) {
    struct link link = {{0}};
    PH_BARE_CALL(SYS_readlinkat, (uintptr_t)AT_FDCWD, (uintptr_t)path, (uintptr_t)link.text,
                 sizeof link.text - 1);
    return link;
}

bool ph_has_one_pid_namespace(void) {
    const struct link self = read_link("/proc/self");
    const struct link own = read_link("/proc/thread-self/ns/pid");
    const struct link childs = read_link("/proc/thread-self/ns/pid_for_children");
    return (long)to_number(self.text, 10) == PH_BARE_CALL(SYS_getpid, 0) &&
           strcmp(own.text, childs.text) == 0;
}

bool ph_descriptor_is(int descriptor, const char *prefix) {
    char path[PATH_SIZE];
    put_number(put_text(path, "/proc/thread-self/fd/"), descriptor);
    const struct link link = read_link(path);
    return descriptor >= 0 && strncmp(link.text, prefix, strlen(prefix)) == 0;
}

static long open_at(int directory, const char *path) {
    return PH_BARE_CALL(SYS_openat, (uintptr_t)directory, (uintptr_t)path, O_RDONLY | O_CLOEXEC);
}

int ph_threads_open(int process) {
    char path[PATH_SIZE];
    put_text(put_number(put_text(path, "/proc/"), process), "/task");
    return (int)open_at(AT_FDCWD, path);
}

void ph_threads_list(int threads, void (*visit)(void *context, int thread), void *context) {
    _Alignas(struct dirent64) char entries[8192] = {0};
    PH_BARE_CALL(SYS_lseek, (uintptr_t)threads, 0, SEEK_SET);
    long size;
    while ((size = PH_BARE_CALL(SYS_getdents64, (uintptr_t)threads, (uintptr_t)entries,
                                sizeof entries)) > 0) {
        for (long offset = 0; offset < size;) {
            const struct dirent64 *entry = (const void *)(entries + offset);
            if (entry->d_name[0] != '.')
                visit(context, (int)to_number(entry->d_name, 10));
            offset += entry->d_reclen;
        }
    }
}

/* Reads the start of one of a thread's files into zeroed text. Negative on failure. */
static long read_file(int threads, int thread, const char *name, char *text, size_t size) {
    char path[PATH_SIZE];
    put_text(put_number(path, thread), name);
    const long file = open_at(threads, path);
    if (file < 0)
        return file;
    const long result = PH_BARE_CALL(SYS_read, (uintptr_t)file, (uintptr_t)text, size - 1);
    PH_BARE_CALL(SYS_close, (uintptr_t)file);
    return result;
}

/* What follows the label, or "". The kernel escapes any newline in the thread's name. */
static const char *after(const char *text, const char *label) {
    const char *found = strstr(text, label);
    return found ? found + strlen(label) : "";
}

struct ph_thread_status ph_thread_status(int threads, int thread) {
    char text[512] = {0};
    const long result = read_file(threads, thread, "/status", text, sizeof text);
    const char state = *after(text, "\nState:\t");
    struct ph_thread_status status = {.traced = *after(text, "\nTracerPid:\t") > '0'};
    if (result == -ENOENT || result == -ESRCH || state == 'Z' || state == 'X')
        status.state = PH_THREAD_ENDED;
    else if (state == 'T')
        status.state = PH_THREAD_SUSPENDED;
    else if (state)
        status.state = state == 'R' ? PH_THREAD_RUNNABLE : PH_THREAD_WAITING;
    return status;
}

bool ph_thread_has_handler_due(int threads, int thread, int taken) {
    char text[8192] = {0};
    read_file(threads, thread, "/status", text, sizeof text);
    const uint64_t pending = to_number(after(text, "\nSigPnd:\t"), 16) |
                             to_number(after(text, "\nShdPnd:\t"), 16) |
                             (taken ? UINT64_C(1) << (taken - 1) : 0);
    return pending & to_number(after(text, "\nSigCgt:\t"), 16) &
           ~to_number(after(text, "\nSigBlk:\t"), 16);
}

/* The file has "running", or -1 and two words, or a number and eight words. */
struct ph_sleep ph_thread_sleep(int threads, int thread) {
    char text[256] = {0};
    read_file(threads, thread, "/syscall", text, sizeof text);
    uintptr_t word[8];
    const char *next = text;
    for (size_t index = 0; index < sizeof word / sizeof *word; index++) {
        next = after(next, " 0x");
        word[index] = to_number(next, 16);
    }
    if (!*next)
        return (struct ph_sleep){0};
    return (struct ph_sleep){
        {(long)to_number(text, 10), {{word[0], word[1], word[2], word[3], word[4], word[5]}}},
        word[6],
        word[7]};
}

uint64_t ph_thread_transfers(int threads, int thread) {
    char text[256] = {0};
    if (read_file(threads, thread, "/io", text, sizeof text) <= 0)
        return 0;
    return 1 + to_number(after(text, "syscr: "), 10) + to_number(after(text, "syscw: "), 10);
}
