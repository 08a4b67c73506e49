#include "cli/common/program.h"

#include "cli/common/command.h"
#include "cli/common/executable.h"
#include "cli/common/print.h"
#include "lib/os/file/descriptor.h"

#include <elf.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The kernel follows this many levels of #! lines. */
enum { MAX_INTERPRETERS = 4 };

static const char *const obstacles[EXECUTABLE_KINDS] = {
    [EXECUTABLE_FOREIGN] = "is for another architecture, so phalloc cannot be loaded into it",
    [EXECUTABLE_STATIC] = "is linked statically, so a preload does not reach it; link it with "
                          "libphalloc.a instead",
    [EXECUTABLE_WITH_MALLOC] = "has a malloc of its own, which a preload does not replace",
    [EXECUTABLE_WITH_SECOND_HEAP] = "has an allocator of its own; a preload serves only its calls "
                                    "to malloc",
};

/* Returns 0, or the errno value that says why the file cannot be run. */
static int execution_error(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || access(path, X_OK) != 0)
        return errno;
    return S_ISDIR(status.st_mode) ? EISDIR : 0;
}

/* Returns a hint for a name that was not found, if it looks meant for a shell. */
static const char *hint_for(const char *name) {
    if (strchr(name, '='))
        return "; set variables before the word phalloc";
    return strchr(name, ' ') ? "; give its arguments as separate words, or use sh -c" : "";
}

static char *find_program(const char *name) {
    int error = ENOENT;
    if (strchr(name, '/')) {
        error = execution_error(name);
        if (!error)
            return need(strdup(name));
    } else if (*name) {
        const char *folders = getenv("PATH");
        for (const char *folder = folders ? folders : "/bin:/usr/bin";; folder++) {
            const int length = (int)strcspn(folder, ":");
            char *path = text_of("%.*s%s%s", length, folder, length ? "/" : "", name);
            if (execution_error(path) == 0)
                return path;
            error = access(path, F_OK) == 0 ? EACCES : error;
            free(path);
            folder += length;
            if (!*folder)
                break;
        }
    }
    if (error == ENOENT)
        errx(EXIT_NOT_FOUND, "cannot run %s: no such program%s", name, hint_for(name));
    errx(EXIT_CANNOT_RUN, "cannot run %s: %s", name, strerror(error));
}

/* Returns whether running the file gains privileges, which makes the loader ignore our preload. */
static bool gains_privileges(const char *path) {
    struct stat file;
    struct statvfs mount;
    if (stat(path, &file) != 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID))
        return false;
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return true;
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1 &&
           ((file.st_mode & S_ISUID && file.st_uid != getuid()) ||
            (file.st_mode & S_ISGID && file.st_gid != getgid()));
}

/* Examines a file, or the interpreter of a script, and warns if a preload cannot serve it. */
static struct program examine(char *path, int interpreters) {
    struct ph_cursor file = {0};
    file.next = ph_map_whole_file(path, &file.left);
    file.left = file.next ? file.left : 0;
    const struct ph_cursor interpreter = script_interpreter(file);
    struct program program = {0};
    if (interpreter.left == 0) {
        const enum executable_kind kind = executable_kind(file);
        const char *obstacle =
            gains_privileges(path)
                ? "gains privileges when it starts, so the loader ignores a preload"
                : obstacles[kind];
        if (obstacle)
            warnx("%s %s", path, obstacle);
        const bool is_elf = file.left >= SELFMAG && memcmp(file.next, ELFMAG, SELFMAG) == 0;
        program = (struct program){is_elf ? path : NULL, obstacle, kind == EXECUTABLE_WITH_PHALLOC};
    } else if (interpreters < MAX_INTERPRETERS) {
        char *next = need(strndup((const char *)interpreter.next, interpreter.left));
        program.is_out_of_reach = examine(next, interpreters + 1).is_out_of_reach;
        free(next);
    }
    if (file.next)
        ph_unmap_whole_file(file.next, file.left);
    return program;
}

struct program examine_program(const char *name) {
    char *path = find_program(name);
    const struct program program = examine(path, 0);
    if (!program.binary)
        free(path);
    return program;
}
