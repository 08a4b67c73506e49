#include "cli/common/allocators.h"

#include "cli/common/command.h"
#include "cli/common/print.h"

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIBRARY "libphalloc.so.0"
#define OWN_FILE "/proc/self/exe"

/* Where a name has several rows, the first library that works is used. */
static const struct {
    const char *name, *preload;
} peers[] = {
    {"glibc", ""},
    {"jemalloc", "libjemalloc.so.2"},
    {"mimalloc", "libmimalloc.so.2"},
    {"mimalloc", "libmimalloc.so.3"},
    {"tcmalloc", "libtcmalloc_minimal.so.4"},
    {"tcmalloc", "libtcmalloc.so.4"},
    {"snmalloc", "libsnmallocshim.so"},
    {"tbbmalloc", "libtbbmalloc_proxy.so.2"},
    {"hoard", "libhoard.so"},
};

/* Returns this program's file. Without /proc, it uses the path by which it was started. */
static char *own_file(void) {
    char *file = realpath(OWN_FILE, NULL);
    return file ? file : realpath((const char *)getauxval(AT_EXECFN), NULL);
}

static char *library_in(const char *start, const char *way) {
    char *path = text_of("%s/%s", start, way), *folder = realpath(path, NULL);
    free(path);
    path = folder ? text_of("%s/" LIBRARY, folder) : NULL;
    free(folder);
    if (path && access(path, R_OK) == 0)
        return path;
    free(path);
    return NULL;
}

char *find_library(void) {
    char *folder = own_file(), *library = NULL;
    if (folder) {
        *strrchr(folder, '/') = '\0';
        library = library_in(folder, "../.libs");
        library = library ? library : library_in(folder, RELATIVE_LIBRARY_FOLDER);
        free(folder);
    }
    library = library ? library : library_in(LIBRARY_FOLDER, ".");
    if (!library)
        errx(EXIT_FAILURE, "cannot find " LIBRARY " in %s, nor in %s from this command's folder",
             LIBRARY_FOLDER, RELATIVE_LIBRARY_FOLDER);
    if (strpbrk(library, " :"))
        errx(EXIT_FAILURE, "LD_PRELOAD cannot name a path with a space or a colon: %s", library);
    return library;
}

static int print_provider(char **operands) {
    (void)operands;
    Dl_info object;
    if (!dladdr(dlsym(RTLD_DEFAULT, "malloc"), &object))
        return EXIT_FAILURE;
    print("%s", object.dli_fname);
    return EXIT_SUCCESS;
}

const struct command provider_command = {
    .name = "provider",
    .summary = "Print the file that serves this process's malloc",
    .run = print_provider,
};

/* Runs `phalloc provider` with no other variables, so that no allocator writes any file. */
static _Noreturn void become_provider(const char *preload, int output) {
    const char *search_path = getenv("LD_LIBRARY_PATH");
    char *file = own_file(),
         *environment[] = {text_of("LD_PRELOAD=%s", preload),
                           search_path ? text_of("LD_LIBRARY_PATH=%s", search_path) : NULL, NULL};
    if (file && dup2(output, STDOUT_FILENO) >= 0 && freopen("/dev/null", "w", stderr))
        execle(file, file, provider_command.name, NULL, environment);
    _exit(EXIT_CANNOT_RUN);
}

char *serving_file(const char *preload) {
    int ends[2];
    const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        err(EXIT_FAILURE, "cannot start a process");
    if (child == 0)
        become_provider(preload, ends[1]);
    close(ends[1]);
    /* The child writes once, and a pipe does not split so short a write. */
    char path[PATH_MAX] = "";
    const bool has_answered = read(ends[0], path, sizeof path - 1) > 0;
    close(ends[0]);
    waitpid(child, NULL, 0);
    const bool is_expected = strcmp(basename(path), *preload ? basename(preload) : LIBC_SO) == 0;
    return has_answered && is_expected ? realpath(path, NULL) : NULL;
}

const struct allocator *add_allocator(struct allocators *allocators, const char *name,
                                      const char *preload) {
    char *file = serving_file(preload);
    if (!file)
        return NULL;
    allocators->list =
        need(reallocarray(allocators->list, allocators->count + 1, sizeof *allocators->list));
    struct allocator *added = &allocators->list[allocators->count++];
    *added = (struct allocator){need(strdup(name)), need(strdup(preload)), file};
    return added;
}

const struct allocator *find_allocator(const struct allocators *allocators, const char *name) {
    for (size_t index = 0; index < allocators->count; index++)
        if (strcasecmp(allocators->list[index].name, name) == 0)
            return &allocators->list[index];
    return NULL;
}

struct allocators installed_allocators(void) {
    struct allocators allocators = {0};
    char *library = find_library();
    if (!add_allocator(&allocators, "phalloc", library))
        errx(EXIT_FAILURE, "%s does not serve malloc when it is preloaded", library);
    free(library);
    for (size_t index = 0; index < COUNT(peers); index++)
        if (!find_allocator(&allocators, peers[index].name))
            add_allocator(&allocators, peers[index].name, peers[index].preload);
    return allocators;
}
