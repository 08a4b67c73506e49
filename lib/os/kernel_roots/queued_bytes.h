/*
 * Copies the bytes that wait to be read from a pipe or socket, if the process may have sent them
 * to itself. They stay where they are, as do descriptors in transit and pending errors.
 *
 * Each function appends to `held`, and returns NULL or why some bytes cannot be seen.
 */
#pragma once

#include "lib/os/core/metadata.h"

const char *ph_copy_pipe_bytes(struct ph_buffer *held, int descriptor);

/* Takes all of the process's sockets, to tell which are connected to each other. */
const char *ph_copy_socket_bytes(struct ph_buffer *held, const int *descriptors, size_t count);

/* POLLIN, POLLERR and POLLHUP, as they are at this moment. */
int ph_poll_events(int descriptor);
