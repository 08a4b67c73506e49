/*
 * What one worker does: reads blocks and regions, and claims (claim.h) what they point to.
 *
 * Short blocks are fetched in batches and sifted as one, a lone chain is followed block by block,
 * and long blocks and regions are read through lib/os/vm/page_reader.h.
 */
#pragma once

#include "lib/mark/workers.h"

/* A worker's part in a run: takes work until there is none. */
void ph_scan_work(struct ph_worker *worker);

/* These leave what they claim on the stack. The first is a ph_bytes_visitor. */
void ph_scan_bytes(void *worker, const char *bytes, size_t size);
void ph_scan_block(struct ph_worker *worker, size_t offset, size_t size);
