/*
 * When a group of heaps is collected, each marker keeps a REMOTE SET: the places in its peers that
 * its scanned blocks point to. The set is a bitmap in the mark state. So any save has the remote
 * references of every block that it counts as scanned, and a resumed marker hands all of them over
 * again. The members can therefore save whenever they like, and lose whatever was in transit.
 *
 * Every 16 bytes of a peer have two bits: one for a pointer to their start, which may also be just
 * past a block's end, and one for any other. That is taken to be to their last byte, which names
 * every block that the bytes between do (pointer_rule.h).
 */
#pragma once

#include "lib/os/vm/pointer_filter.h"
#include "lib/persist/collect/mark_state.h"
#include "lib/persist/collect/progress.h"

struct ph_disk_marker;

struct ph_remote_set {
    struct ph_heap_range peers[PH_MAX_MEMBERS];
    struct ph_pointer_filter filter; /* for the least range that covers them all */
    struct ph_bitset unsent;         /* the words that have bits which the peers may not know */
    size_t unsent_count;
};

/* Returns how many pages the bitmap for the marker's `peers` takes. */
size_t ph_remote_set_pages(const struct ph_disk_marker *marker);

/* Sets up the rest, once `peers` and the mark state are there. */
bool ph_remote_set_start(struct ph_disk_marker *marker);

/* Adds the remote references in some bytes of a block. */
void ph_remote_set_scan(struct ph_disk_marker *marker, const char *bytes, size_t size);

/* Stores up to `limit` unsent references, and their count. */
bool ph_remote_set_take(struct ph_disk_marker *marker, struct ph_references *references,
                        size_t limit, size_t *count);

/* Marks the blocks that a peer's references name. They mean nothing once the marking has ended. */
bool ph_remote_set_mark(struct ph_disk_marker *marker, struct ph_references references);
