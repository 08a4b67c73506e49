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
    uint64_t received_by;        /* the transaction of this file that has brought it */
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

/* Returns the number of the transaction that has begun, for `received_by`. */
static inline uint64_t ph_own_transaction(const struct ph_pager *pager) {
    return pager->session.state.transaction + 1;
}

/* Returns whether the file's latest commit is the one that it has received. */
static inline bool ph_is_as_received(const struct ph_pager *pager, struct ph_label label) {
    return label.received.file && pager->session.state.commit <= label.received_by;
}

/* Returns the position of one of the file's commits. */
static inline struct ph_position ph_position_of(const struct ph_pager *pager, struct ph_label label,
                                                uint64_t commit) {
    return commit == pager->session.state.commit && ph_is_as_received(pager, label)
               ? label.received
               : (struct ph_position){pager->header.identity, commit};
}
