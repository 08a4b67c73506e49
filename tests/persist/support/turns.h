/* A parent and its child take turns over a pair of sockets. */
#pragma once

#include "tests/heap/support/isolate.h"

#include <sys/socket.h>
#include <unistd.h>

static int ends[2];

static inline void tell(int end) {
    REQUIRE(write(ends[end], "", 1) == 1);
}

static inline void await(int end) {
    char byte;
    REQUIRE(read(ends[end], &byte, 1) == 1);
}

enum { PARENT, CHILD };

static inline void take_turn(int end) {
    tell(end);
    await(end);
}

static inline pid_t start(void (*body)(void *), void *argument) {
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    const pid_t child = start_child(body, argument);
    close(ends[CHILD]);
    return child;
}
