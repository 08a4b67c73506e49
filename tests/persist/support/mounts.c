#include "tests/persist/support/mounts.h"

#include "tests/heap/support/isolate.h"
#include "tests/persist/support/files.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

static void leave_namespace(void) {
    SKIP_UNLESS(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0,
                "this process may not mount file systems");
}

void enter_tmpfs(size_t bytes) {
    char options[32];
    (void)snprintf(options, sizeof options, "size=%zu", bytes);
    leave_namespace();
    REQUIRE(mkdir("tmpfs", 0700) == 0);
    SKIP_UNLESS(mount("tmpfs", "tmpfs", "tmpfs", 0, options) == 0, "a tmpfs cannot be mounted");
    REQUIRE(chdir("tmpfs") == 0);
}

void enter_overlay(size_t bytes) {
    enter_tmpfs(bytes);
    REQUIRE(mkdir("upper", 0700) == 0 && mkdir("work", 0700) == 0 && mkdir("merged", 0700) == 0);
    /* Layers may not overlap, so the lower one is a directory of its own. */
    REQUIRE(mkdir("../lower", 0700) == 0 &&
            (rename("../heap", "../lower/heap") == 0 || errno == ENOENT));
    SKIP_UNLESS(mount("overlay", "merged", "overlay", 0,
                      "lowerdir=../lower,upperdir=upper,workdir=work") == 0,
                "an overlayfs cannot be mounted");
    REQUIRE(chdir("merged") == 0);
}

static void serve(void *unused) {
    (void)unused;
    execlp("bindfs", "bindfs", "-f", "--multithreaded", "--enable-lock-forwarding", "source",
           "fuse", NULL);
}

void enter_fuse(void) {
    leave_namespace();
    REQUIRE(mkdir("source", 0700) == 0 && mkdir("fuse", 0700) == 0);
    const pid_t server = start_child(serve, NULL);
    while (file_status("fuse").st_dev == file_status(".").st_dev) {
        SKIP_UNLESS(waitpid(server, NULL, WNOHANG) == 0, "bindfs is missing or cannot mount");
        usleep(1000);
    }
    REQUIRE(chdir("fuse") == 0);
}

void replace_shared_memory(unsigned long flags) {
    char here[PATH_MAX];
    REQUIRE(getcwd(here, sizeof here));
    SKIP_UNLESS(strstr(here, "/dev/shm/") != here, "TMPDIR is in /dev/shm");
    leave_namespace();
    SKIP_UNLESS(mount("tmpfs", "/dev/shm", "tmpfs", flags, NULL) == 0, "there is no /dev/shm");
}
