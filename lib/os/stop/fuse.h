/*
 * Finds the threads that wait for a FUSE server, and says whether a stop may interrupt them.
 *
 * The kernel passes a stop on to the server as FUSE_INTERRUPT, and the server may give the request
 * up and answer EINTR. NFS, SMB, 9P and Ceph wait for their servers until a fatal signal, or have
 * the kernel restart the call. All of this runs in the tracer.
 */
#pragma once

#include "lib/os/process/threads.h"

enum ph_fuse_request_kind {
    PH_FUSE_NONE,
    PH_FUSE_HIDDEN,     /* the tracer is not allowed to see which call it is */
    PH_FUSE_REPEATABLE, /* to make the call again is harmless */
    PH_FUSE_TRANSFER,   /* likewise, but once some data has moved it would give a short count */
    PH_FUSE_CHANGE,     /* it may have taken effect, wholly or in part */
};

struct ph_fuse_request {
    enum ph_fuse_request_kind kind;
    struct ph_syscall call;
};

/* `threads` is from ph_threads_open. */
struct ph_fuse_request ph_fuse_request_of(int threads, int thread);
