/*
 * A reader's pager shows one transaction until it is refreshed. It can see a transaction that the
 * writer has yet to sync; ph_pager_sync makes sure of that, also in a reader.
 */
#pragma once

#include "lib/persist/pager/pager.h"

typedef bool ph_page_visitor(void *context, ph_page_id page);

/*
 * Moves to the latest transaction. Then visits the pages of the content streams whose version has
 * changed or has moved to the base page, also if the pager has failed on the way.
 */
bool ph_pager_refresh(struct ph_pager *pager, ph_page_visitor *visit, void *context);

/* The same, but keeps the old phase's lock, and so its base pages, until ph_readers_move_on. */
bool ph_pager_advance(struct ph_pager *pager, ph_page_visitor *visit, void *context);

/* Finds whether a refresh would bring a newer commit. */
bool ph_pager_has_newer_commit(struct ph_pager *pager, bool *is_newer);

/* Polls for that. It returns early, with `is_newer` false, if a signal handler has run. */
bool ph_pager_await_commit(struct ph_pager *pager, uint64_t timeout, bool *is_newer);

/* Sleeps between two polls of a wait that began at `start`. False: it has timed out, or EINTR. */
bool ph_pager_sleep_between_polls(uint64_t start, uint64_t timeout);
