/* leaky SCENARIO [ARGUMENT...]: leaks known amounts, and knows nothing of phalloc. */
#include "tests/heap/support/require.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

struct node {
    struct node *left, *right;
};

static char **arguments;
static void *volatile kept;

/* Also keeps the call that made the block from becoming a jump. */
static void lose(void *block) {
    REQUIRE(block);
    __asm__ volatile("" : : "r"(block) : "memory");
}

/* A stale pointer on the stack would hide a leak from any conservative tool. */
static NOINLINE void scrub(void) {
    char bytes[32 * 1024];
    explicit_bzero(bytes, sizeof bytes);
}

static NOINLINE void run_cleanly(void (*function)(void)) {
    function();
    scrub();
}

static NOINLINE struct node *new_node(size_t size, struct node *left, struct node *right) {
    struct node *node = calloc(1, size);
    REQUIRE(node);
    *node = (struct node){left, right};
    return node;
}

static struct node *new_list(size_t length, struct node *last) {
    for (size_t index = 1; index < length; index++)
        last = new_node(40, last, NULL);
    return last;
}

static struct node *new_tree(size_t depth) {
    return depth == 0 ? NULL : new_node(24, new_tree(depth - 1), new_tree(depth - 1));
}

/* Shapes. */

static void nothing(void) {
    kept = new_tree(5);
    free(malloc(100));
}

static NOINLINE void one_block(void) {
    lose(malloc(100));
}

static void lists(void) {
    kept = new_list(50, new_node(40, NULL, NULL));
    for (size_t length = 1; length <= 1000; length *= 10)
        lose(new_list(length, new_node(40, kept, NULL)));
}

static void rings(void) {
    for (size_t length = 1; length <= 100; length *= 10) {
        struct node *last = new_node(40, NULL, new_node(300, NULL, NULL));
        last->left = new_list(length, last);
    }
}

static void trees(void) {
    struct node *shared = new_tree(8);
    lose(new_node(1000, shared, new_tree(4)));
    lose(new_node(3 << 20, shared, NULL));
}

static void resized(void) {
    static const size_t sizes[] = {1, 10, 11, 5000, 4999, 300000, 600000, 5 << 20, 400000, 7, 0};
    for (size_t count = 1; sizes[count - 1] != 0; count++) {
        void *block = NULL;
        for (size_t index = 0; index < count; index++)
            REQUIRE((block = realloc(block, sizes[index])));
        lose(block);
    }
}

/* Each allocation function leaks a size of its own. */
static NOINLINE void every_function(void) {
    lose(malloc(0));
    lose(malloc(1));
    lose(calloc(1, 2));
    lose(realloc(NULL, 3));
    lose(realloc(malloc(1000), 4));
    lose(memalign(64, 5));
    lose(valloc(6));
    lose(aligned_alloc(1 << 17, 1 << 17));
    lose(malloc(1 << 20));
    void *block = NULL;
    REQUIRE(posix_memalign(&block, 256, 7) == 0);
}

/* Threads. */

static sem_t ready;

static void start_thread(void *(*function)(void *), bool join) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, function, NULL) == 0);
    REQUIRE(join ? pthread_join(thread, NULL) == 0 : sem_wait(&ready) == 0);
}

static _Noreturn void sleep_for_ever(void) {
    sem_post(&ready);
    for (;;)
        pause();
}

static void *leak_and_end(void *unused) {
    run_cleanly(lists);
    return unused;
}

static void *hold_and_sleep(void *unused) {
    static _Thread_local void *volatile in_variable;
    void *volatile on_stack = new_tree(3);
    in_variable = new_tree(3);
    (void)on_stack, (void)in_variable, (void)unused;
    run_cleanly(one_block);
    sleep_for_ever();
}

static void threads(void) {
    start_thread(hold_and_sleep, false);
    start_thread(hold_and_sleep, false);
    start_thread(leak_and_end, true);
}

/* Processes. */

static void in_child(void (*function)(void)) {
    const pid_t child = fork();
    if (child == 0) {
        run_cleanly(function);
        exit(0);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status));
    dprintf(STDOUT_FILENO, "%d\n", WEXITSTATUS(status));
}

static void forks(void) {
    start_thread(hold_and_sleep, false);
    in_child(nothing);
    in_child(rings);
}

static void buffered_output(void) {
    run_cleanly(one_block);
    (void)fputs("unflushed", stdout);
}

static void closed_stderr(void) {
    run_cleanly(one_block);
    close(STDERR_FILENO);
    REQUIRE(open("data", O_WRONLY | O_CREAT, 0600) == STDERR_FILENO);
    REQUIRE(chdir("/") == 0);
}

static void no_descriptors(void) {
    run_cleanly(one_block);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
}

static void signalled(void) {
    run_cleanly(one_block);
    REQUIRE(raise(SIGUSR2) == 0);
    errno = EDOM;
    kept = malloc(1);
    REQUIRE(errno == EDOM);
    syscall(SYS_exit_group, 0); /* so that no report follows */
}

/* The arguments are a way to end, a status and, if there is to be no leak, a third word. */
static void ending(void) {
    run_cleanly(arguments[2] ? nothing : one_block);
    const int status = (int)strtol(arguments[1], NULL, 10);
    if (strcmp(arguments[0], "directly") == 0)
        _exit(status);
    void (*end)(int) = dlsym(RTLD_DEFAULT, arguments[0]);
    REQUIRE(end);
    end(status);
}

/* A child of vfork shares its parent's leak, and must leave the parent's memory alone. */
static void vforks(void) {
    run_cleanly(one_block);
    const pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0)
        _exit(0);
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void end_at_once(int number) {
    (void)number;
    _exit(0);
}

/* The limit makes the report's first write raise a signal. */
static void exit_in_report(void) {
    long (*report)(int) = dlsym(RTLD_DEFAULT, "phalloc_report_leaks");
    const int file = open("data", O_WRONLY | O_CREAT, 0600);
    REQUIRE(report && signal(SIGXFSZ, end_at_once) != SIG_ERR);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) == 0);
    report(file);
    abort();
}

static void on_request(void) {
    long (*report)(int) = dlsym(RTLD_DEFAULT, "phalloc_report_leaks");
    REQUIRE(report && report(STDOUT_FILENO) == 0);
    run_cleanly(one_block);
    REQUIRE(report(STDOUT_FILENO) == 1);
    REQUIRE(report(-1) == -1 && errno == EBADF);
}

/* Plug-ins. */

static NOINLINE void plugins(void) {
    for (char **path = arguments; *path; path++) {
        void *plugin = dlopen(*path, RTLD_NOW);
        REQUIRE(plugin);
        void *(*enter)(void) = dlsym(plugin, "enter");
        printf("%p\n", (void *)enter);
        lose(enter());
        REQUIRE(dlclose(plugin) == 0);
    }
}

/* Afterwards, the file that the last argument names replaces the plug-in's file. */
static void replaced_plugin(void) {
    const char *replacement = arguments[1];
    arguments[1] = NULL;
    plugins();
    REQUIRE(rename(replacement, arguments[0]) == 0);
}

static int stay_in_loader(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)info, (void)size, (void)unused;
    sleep_for_ever();
}

static void *hold_loader_lock(void *unused) {
    dl_iterate_phdr(stay_in_loader, NULL);
    return unused;
}

static void loader_locked(void) {
    void *(*enter)(void) = dlsym(dlopen(arguments[0], RTLD_NOW), "enter");
    start_thread(hold_loader_lock, false);
    lose(enter());
}

int main(int count, char **all) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
#define S(name) {#name, name}
        S(nothing),         S(one_block),      S(lists),     S(rings),          S(trees),
        S(resized),         S(every_function), S(threads),   S(no_descriptors), S(forks),
        S(buffered_output), S(closed_stderr),  S(signalled), S(on_request),     S(plugins),
        S(replaced_plugin), S(loader_locked),  S(ending),    S(vforks),         S(exit_in_report),
#undef S
    };
    REQUIRE(count > 1 && sem_init(&ready, 0, 0) == 0);
    arguments = all + 2;
    for (size_t index = 0; index < COUNT(scenarios); index++) {
        if (strcmp(scenarios[index].name, all[1]) == 0) {
            run_cleanly(scenarios[index].run);
            return 0;
        }
    }
    return 2;
}
