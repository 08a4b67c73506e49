/*
 * A FUSE server that honours FUSE_INTERRUPT, and that a test can hold in one kind of request. It is
 * mounted in a mount namespace of the test's own, and becomes the working directory. Any name that
 * starts with "f" is a large file, and no other exists.
 */
#pragma once

#include <linux/fuse.h>
#include <stdatomic.h>
#include <stdbool.h>

/* The server's state, in memory that it shares with the test. */
struct fuse_server {
    /* The test writes these. */
    atomic_uint slow_opcode;
    atomic_int to_hold;        /* how many more slow requests wait for an interrupt or a release */
    atomic_int most_polls;     /* unless 0: a request is released after about this many ms */
    atomic_bool releases;      /* what is held gets its usual answer */
    atomic_bool defers_aborts; /* what is interrupted gets no EINTR yet */
    /* The server counts slow requests. */
    atomic_int arrivals, interrupts, answers;
};

extern struct fuse_server *server;

/* Call before any thread is started. Skips the test if FUSE cannot be mounted. */
void start_fuse_server(bool as_thread);

/* Clears the counts, and has the next `count` requests of this kind held. */
void hold_requests(enum fuse_opcode opcode, int count);
