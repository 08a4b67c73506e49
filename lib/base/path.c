#include "lib/base/path.h"

#include "lib/os/output.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

void ph_path_prepare(struct ph_path *path, struct ph_text pattern) {
    size_t length = pattern.length < PATH_MAX ? pattern.length : PATH_MAX - 1;
    memcpy(path->pattern, pattern.start, length);
    path->pattern[length] = '\0';
    path->error = length < pattern.length ? ENAMETOOLONG : 0;
    path->directory_length = 0;
    if (pattern.start[0] == '/')
        return;

    if (getcwd(path->name, PATH_MAX - 1) == NULL) {
        path->error = errno == ERANGE ? ENAMETOOLONG : errno;
        return;
    }
    path->directory_length = strlen(path->name);
    if (path->directory_length > 1)
        path->name[path->directory_length++] = '/';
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
