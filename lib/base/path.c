#include "lib/base/path.h"

#include "lib/os/core/output.h"
#include "lib/os/core/syscall.h"
#include "lib/os/file/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool starts_at_home(struct ph_text pattern) {
    return pattern.start[0] == '~' && (pattern.length == 1 || pattern.start[1] == '/');
}

/* Puts `directory`, or if that is NULL the current one, in `name`. Returns 0 or an errno value. */
static int start_from(struct ph_path *path, const char *directory) {
    if (directory && strlen(directory) >= PATH_MAX - 1)
        return ENAMETOOLONG;
    if (directory)
        memcpy(path->name, directory, strlen(directory) + 1);
    else if (getcwd(path->name, PATH_MAX - 1) == NULL)
        return errno == ERANGE ? ENAMETOOLONG : errno;
    path->directory_length = strlen(path->name);
    if (path->name[path->directory_length - 1] != '/')
        path->name[path->directory_length++] = '/';
    return 0;
}

void ph_path_prepare(struct ph_path *path, struct ph_text pattern, const char *home) {
    path->error = 0;
    path->directory_length = 0;
    if (!starts_at_home(pattern)) {
        if (pattern.start[0] != '/')
            path->error = start_from(path, NULL);
    } else if (home == NULL || home[0] != '/') {
        path->error = ENOENT;
    } else {
        path->error = start_from(path, home);
        const size_t skipped = pattern.length == 1 ? 1 : 2;
        pattern = (struct ph_text){pattern.start + skipped, pattern.length - skipped};
    }
    const size_t length = pattern.length < PATH_MAX ? pattern.length : PATH_MAX - 1;
    memcpy(path->pattern, pattern.start, length);
    path->pattern[length] = '\0';
    if (length < pattern.length)
        path->error = ENAMETOOLONG;
}

int ph_path_expand(struct ph_path *path, int pid) {
    /* Only a buffer: a number is too short to make it flush. */
    struct ph_output digits = {.descriptor = -1};
    ph_print(&digits, "%d", pid);

    size_t length = path->directory_length;
    const char *next = path->pattern;
    while (*next != '\0') {
        bool is_pid = next[0] == '%' && next[1] == 'p';
        bool is_percent = next[0] == '%' && next[1] == '%';
        struct ph_text piece =
            is_pid ? (struct ph_text){digits.buffer, digits.length} : (struct ph_text){next, 1};
        if (length + piece.length >= PATH_MAX)
            break;
        memcpy(path->name + length, piece.start, piece.length);
        length += piece.length;
        next += is_pid || is_percent ? 2 : 1;
    }
    path->name[length] = '\0';
    return *next != '\0' ? ENAMETOOLONG : path->error;
}

/* Tries to create a file beside `name`. access() would let root write to /proc, for example. */
static int check_creation(const char *name) {
    char other[PATH_MAX];
    const size_t length = (size_t)(strrchr(name, '/') + 1 - name);
    memcpy(other, name, length);
    other[length] = '\0';
    /* Where O_TMPFILE is not supported, a temporary file with a name is made and removed. */
    const long nameless = PH_RAW_SYSCALL(SYS_openat, (uintptr_t)AT_FDCWD, (uintptr_t)other,
                                         O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    const int descriptor = nameless >= 0 ? (int)nameless : ph_open_temporary(name, other);
    if (descriptor < 0)
        return errno == ENAMETOOLONG ? 0 : errno; /* only the temporary name is too long */
    close(descriptor);
    if (nameless < 0)
        ph_finish_temporary(name, other, ECANCELED);
    return 0;
}

int ph_path_check(struct ph_path *path, int pid) {
    const int error = ph_path_expand(path, pid);
    if (error != 0)
        return error;
    struct statx status;
    if (statx(AT_FDCWD, path->name, 0, STATX_TYPE, &status) != 0)
        return errno == ENOENT ? check_creation(path->name) : errno;
    if (S_ISDIR(status.stx_mode))
        return EISDIR;
    /* Not by opening it, which the reader of a named pipe would take for the whole report. */
    return faccessat(AT_FDCWD, path->name, W_OK, AT_EACCESS) == 0 ? 0 : errno;
}

const char *ph_path_failure(const struct ph_path *path, int error) {
    if (path->error == ENOENT && starts_at_home((struct ph_text){path->name, strlen(path->name)}))
        return "HOME names no directory";
    /* strerror would take the locale's lock. */
    const char *description = strerrordesc_np(error);
    return description ? description : "Unknown error";
}
