/*
 * The receiver applies a stream to a replica, of which it is the writer.
 *
 * Each increment is one transaction, with the replica's label in it. That is kept only if every
 * frame was intact and the pages add up to the increment's digest. So whatever the stream holds,
 * and whenever the process dies, the replica is at a commit of the sender's or as it was.
 *
 * A function that returns false has left the cause in the pager's error. EXDEV: the increment is
 * sound, but not for this replica.
 */
#pragma once

#include "lib/persist/replicate/format.h"
#include "lib/persist/replicate/new_file.h"

/* Starts zeroed. The caller sets the first four fields. */
struct ph_receiver {
    const char *path;
    struct ph_channel *channel;
    bool forces; /* the first increment may discard commits that its sender never had */
    void (*progress)(const char *doing, uint64_t done, uint64_t total); /* may be NULL */

    struct ph_pager pager;
    struct ph_new_file new_file;
    bool is_open, is_new, has_written;
    bool is_in_doubt;  /* a failure has come too late to be sure that it has changed nothing */
    bool is_in_stream; /* its greeting has been read, and not its last increment */
    uint64_t digest;   /* of the replica */

    struct ph_increment increment; /* the one that is being applied, or the last */
    uint64_t increments;           /* that have been applied */
};

/* Applies the next increment, and creates the replica if it is absent. Stop after a failure. */
bool ph_receive(struct ph_receiver *receiver);

/* Returns whether the input has ended where a stream does. Another stream may follow one. */
bool ph_receiver_is_done(struct ph_receiver *receiver);

/* Closes the replica, also after a failure, whose cause it may overwrite. */
void ph_receiver_close(struct ph_receiver *receiver);
