/* The sender writes a stream of increments, each from the commit before to that of a view. */
#pragma once

#include "lib/persist/replicate/sums.h"

/*
 * Starts zeroed. The caller sets `channel`, and `sums` unless the first increment is to be whole.
 */
struct ph_sender {
    struct ph_channel *channel;
    void (*progress)(const char *doing, uint64_t done, uint64_t total); /* may be NULL */
    struct ph_sums sums; /* of the commit that the receiver has by now */
    ph_page_vector changed;
    uint64_t synced;    /* the last transaction that is known to be durable */
    bool has_refreshed; /* since the last increment, and so only `suspects` may differ */
    struct ph_bitset suspects[PH_REPLICATED_STREAMS];
    uint64_t increments; /* that have been sent */
};

/* Sends one increment, whose pages it checks. `flags` is a set of enum ph_increment_flag. */
bool ph_send(struct ph_sender *sender, struct ph_view *view, uint64_t commit, unsigned flags);

/*
 * Waits for a commit, a signal or the timeout, and moves the view's pager, whose latest commit has
 * just been sent, to the latest transaction.
 */
bool ph_sender_await(struct ph_sender *sender, struct ph_view *view, uint64_t timeout);

void ph_sender_free(struct ph_sender *sender);
