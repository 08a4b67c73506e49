/*
 * A disk under the pager's real system calls, by way of the linker's --wrap.
 *
 * The real file stands for the kernel's cache. Beside it the disk has what was synced, and each
 * change since. A power cut applies, drops or garbles each of those, 4 KiB at a time.
 */
#pragma once

#include "tests/heap/support/choices.h"

#include <stdbool.h>

#define LIVE_PATH "heap"
#define CUT_PATH "cut"

struct disk {
    struct choices choices;
    /*
     * Runs after each change, and before each sync takes effect. Its own calls go straight through.
     */
    void (*watch)(void);
    /* Whether this sync is to be left out. May be NULL. */
    bool (*skips_sync)(void);

    bool is_off;          /* calls go straight through, but syncs do nothing */
    bool is_dead;         /* they fail, and do nothing */
    bool is_full;         /* they fail if they need a block, even after a hole has been punched */
    bool copies_on_write; /* so every write needs a block */
    size_t calls;         /* that could have failed */
    size_t fail_at;       /* the call with this number does; 0: none */
    int code;             /* with this */
    bool sync_has_failed;
};

extern struct disk disk;

/* Starts with no file. */
void disk_reset(uint64_t seed);

/* Takes the file at LIVE_PATH to be durable. */
void disk_adopt_file(void);

/* Leaves at CUT_PATH what a power cut could leave now. False if that is no file. */
bool disk_imagine_cut(void);

/* Makes that the file, and all of it durable. */
void disk_suffer_cut(void);
