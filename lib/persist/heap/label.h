/*
 * A heap's label says how its file is related to others: which heap it is a replica of, and which
 * group it belongs to. It lies in the catalog, so it changes by transactions, and restoring a
 * snapshot leaves it alone. docs/replication.md specifies it. These functions need the pager's
 * lock.
 */
#pragma once

#include "lib/persist/heap/membership.h"
#include "lib/persist/pager/pager.h"

/* Names a commit on any machine: by the identity of the file in which it was made, and a number. */
struct ph_position {
    uint64_t file, commit;
};

/* A new file's label is all zero. */
struct ph_label {
    uint64_t origin;             /* the identity of the file that all copies descend from */
    struct ph_position received; /* the last commit that came from another file */
    uint64_t digest;             /* of that commit */
    struct ph_membership membership;
};

/* Reads the label. Its `origin` is never 0: a file that is no copy is its own. */
bool ph_label_read(struct ph_pager *pager, struct ph_label *label);

/* Changes the label within a transaction. If that fails, the caller clears the pager's caches. */
bool ph_label_put(struct ph_pager *pager, struct ph_label label);

/* Changes the label by a transaction of its own. */
bool ph_label_write(struct ph_pager *pager, struct ph_label label);

/* Fails with EXDEV if the heap belongs to a group. */
bool ph_label_check_alone(struct ph_pager *pager);

/* Returns whether a commit with this digest is the one that the file has received. */
static inline bool ph_is_as_received(struct ph_label label, uint64_t digest) {
    return label.received.file && label.digest == digest;
}

static inline struct ph_position ph_position_of(const struct ph_pager *pager, struct ph_label label,
                                                uint64_t commit, uint64_t digest) {
    return ph_is_as_received(label, digest) ? label.received
                                            : (struct ph_position){pager->header.identity, commit};
}
