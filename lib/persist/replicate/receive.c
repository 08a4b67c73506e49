#include "lib/persist/replicate/receive.h"

#include "lib/persist/pager/checkpoint.h"
#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/snapshots.h"
#include "lib/persist/pager/wal.h"

#include <string.h>

/* Every heap's address is a multiple of the one, and below the other. */
#define ADDRESS_ALIGNMENT (2 * PH_MIB)
#define ADDRESS_LIMIT (UINT64_C(1) << 56)

#define REFUSE(receiver, ...) PH_FAIL(&(receiver)->pager.error, EXDEV, __VA_ARGS__)

static bool check(struct ph_receiver *receiver, bool succeeded) {
    return succeeded || ph_fail_channel(&receiver->pager.error, receiver->channel, "the stream");
}

static bool require(struct ph_receiver *receiver, bool condition) {
    return check(receiver, ph_channel_require(receiver->channel, condition));
}

static bool read_increment(struct ph_receiver *receiver) {
    struct ph_channel *channel = receiver->channel;
    struct ph_increment *next = &receiver->increment;
    return check(receiver,
                 (receiver->is_in_stream || ph_channel_expect(channel, PH_STREAM_GREETING)) &&
                     ph_channel_read_exactly(channel, PH_FRAME_INCREMENT, next, sizeof *next)) &&
           require(receiver, !(next->flags & ~(uint64_t)PH_INCREMENT_FLAGS) && next->origin &&
                                 next->position.file && ph_are_valid_slices(next->slices) &&
                                 next->address && next->address < ADDRESS_LIMIT &&
                                 next->address % ADDRESS_ALIGNMENT == 0);
}

/* Opening. */

static bool compute_digest(struct ph_receiver *receiver) {
    struct ph_pager *pager = &receiver->pager;
    receiver->digest = 0;
    PH_FOR_EACH_HEAP_PAGE (page, pager->session.state.slices) {
        struct ph_page_version version;
        if (!ph_pager_locate(pager, page, PH_LATEST, &version))
            return false;
        receiver->digest += version.checksum;
    }
    return true;
}

static bool open_replica(struct ph_receiver *receiver) {
    receiver->is_open =
        ph_pager_open(&receiver->pager, receiver->path, true) && compute_digest(receiver);
    return receiver->is_open;
}

/* Deciding whether an increment fits. */

static bool is_same(struct ph_position one, struct ph_position other) {
    return one.file == other.file && one.commit == other.commit;
}

static bool precedes(struct ph_position one, struct ph_position other) {
    return one.file == other.file && one.commit < other.commit;
}

/*
 * Returns whether the sender has had the replica's commit, which can then be replaced without loss.
 * A copy made by cp has the original's identity, so the numbers of a replica's own commits prove
 * nothing, unless the sender has received that very commit.
 */
static bool is_ancestor(const struct ph_receiver *receiver, struct ph_label label) {
    const struct ph_increment *next = &receiver->increment;
    const struct ph_pager *pager = &receiver->pager;
    const struct ph_position own = ph_position_of(pager, label, pager->session.state.commit);
    if (!receiver->digest || receiver->digest == next->digest ||
        (next->flags & PH_INCREMENT_KEEPS_BASE && receiver->digest == next->base))
        return true;
    /* The same position with other contents is a sign of such a copy too. */
    return !is_same(own, next->position) &&
           (is_same(own, next->parent) ||
            (ph_is_as_received(pager, label) &&
             (precedes(own, next->position) || precedes(own, next->parent))));
}

static bool refuse_divergence(struct ph_receiver *receiver, struct ph_label label) {
    const struct ph_position sent = receiver->increment.position;
    if (!ph_is_as_received(&receiver->pager, label))
        return REFUSE(receiver, "the replica has diverged: it has commits of its own");
    if (precedes(sent, label.received))
        return REFUSE(receiver, "the stream has commit %lu, which is older than the replica's %lu",
                      sent.commit, label.received.commit);
    return REFUSE(receiver, "the sender has diverged: it has never had the replica's commit");
}

static bool admit(struct ph_receiver *receiver, struct ph_label label) {
    const struct ph_increment *next = &receiver->increment;
    if (next->origin != label.origin || next->address != receiver->pager.header.address)
        return REFUSE(receiver, "the stream is meant for another heap");
    if (!is_ancestor(receiver, label) && (!receiver->forces || receiver->increments))
        return refuse_divergence(receiver, label);
    if (!next->base || next->base == receiver->digest)
        return true;
    return next->digest == receiver->digest
               ? REFUSE(receiver, "the replica has the stream's commit already")
               : REFUSE(receiver, "the stream is based on another commit than the replica's");
}

/* Applying it. */

/* A heap never gets shorter under its readers and snapshots. */
static uint64_t new_length(const struct ph_receiver *receiver) {
    return ph_max(receiver->increment.slices, receiver->pager.session.state.slices);
}

static bool put(struct ph_receiver *receiver, ph_page_id page, const void *bytes) {
    struct ph_page_version old;
    if (!ph_pager_locate(&receiver->pager, page, PH_LATEST, &old))
        return false;
    receiver->digest += (bytes ? ph_page_checksum(bytes, page) : PH_ABSENT) - old.checksum;
    return receiver->is_new ? ph_new_file_put(&receiver->new_file, page, bytes)
                            : ph_wal_put(&receiver->pager, page, bytes);
}

/* Passes over pages that the increment does not have. They are absent if it is a whole heap. */
static bool skip(struct ph_receiver *receiver, ph_page_id from, ph_page_id to) {
    const uint64_t slices = receiver->pager.session.state.slices;
    if (receiver->increment.base || receiver->is_new)
        return true;
    for (; (from = ph_next_heap_page(from, slices)) < to; from++)
        if (!put(receiver, from, NULL))
            return false;
    return true;
}

/* Applies one page, which must be `next` or later. That order keeps any from coming twice. */
static bool put_next_page(struct ph_receiver *receiver, ph_page_id *next) {
    struct ph_channel_frame frame;
    ph_page_id page;
    if (!check(receiver, ph_channel_read(receiver->channel, &frame)))
        return false;
    const bool has_contents = frame.size == sizeof page + PH_PAGE;
    if (!require(receiver,
                 frame.type == PH_FRAME_PAGE && (has_contents || frame.size == sizeof page)))
        return false;
    memcpy(&page, frame.contents, sizeof page);
    const uint64_t length = ph_stream_length(ph_stream_of(page), new_length(receiver));
    if (!require(receiver, page >= *next && ph_index_of(page) < length) ||
        !skip(receiver, *next, page))
        return false;
    *next = page + 1;
    return put(receiver, page, has_contents ? frame.contents + sizeof page : NULL);
}

static bool put_pages(struct ph_receiver *receiver) {
    const struct ph_increment *increment = &receiver->increment;
    ph_page_id next = 0;
    for (uint64_t index = 0; index < increment->pages; index++) {
        if (receiver->progress && (index + 1) % PH_PAGES_PER_PROGRESS == 0)
            receiver->progress("receiving", index, increment->pages);
        if (!put_next_page(receiver, &next))
            return false;
    }
    return skip(receiver, next, PH_NO_PAGE) &&
           (receiver->digest == increment->digest ||
            PH_FAIL(&receiver->pager.error, EBADMSG,
                    "the stream is damaged: its pages do not add up to its digest"));
}

static struct ph_label new_label(const struct ph_increment *increment) {
    return (struct ph_label){.origin = increment->origin,
                             .received = increment->position,
                             .membership = increment->membership};
}

static bool create_replica(struct ph_receiver *receiver) {
    const struct ph_increment *increment = &receiver->increment;
    struct ph_new_file *file = &receiver->new_file;
    if (increment->base)
        return REFUSE(receiver,
                      "the stream is an increment, and there is no replica to apply it to");
    ph_pager_close(&receiver->pager);
    file->pager = &receiver->pager;
    receiver->is_new = true;
    const bool is_whole =
        ph_new_file_start(file, receiver->path, increment->address, increment->slices) &&
        put_pages(receiver);
    receiver->is_new = false;
    receiver->is_in_doubt = is_whole;
    return is_whole && ph_new_file_finish(file, new_label(increment), &(uint64_t){0}) &&
           open_replica(receiver);
}

static bool update_replica(struct ph_receiver *receiver) {
    struct ph_pager *pager = &receiver->pager;
    struct ph_label wanted = new_label(&receiver->increment);
    struct ph_label label;
    if (!ph_check_still_named(pager) || !ph_label_read(pager, &label) || !admit(receiver, label))
        return false;
    /* An old backup must not take a file out of its group, nor back into a smaller one. */
    if (label.membership.group)
        wanted.membership = label.membership;
    if (!receiver->increment.pages && receiver->digest == receiver->increment.digest &&
        ph_is_as_received(pager, label) && is_same(label.received, wanted.received) &&
        label.membership.group == wanted.membership.group)
        return true;
    /* A collection that was stopped in this file knows nothing of the sender's commits. */
    if (!receiver->has_written && !ph_snapshot_cancel_collection(pager))
        return false;
    receiver->has_written = true;
    const bool has_pages = ph_wal_begin(pager) && put_pages(receiver);
    wanted.received_by = ph_own_transaction(pager);
    const bool is_whole = has_pages && ph_label_put(pager, wanted);
    receiver->is_in_doubt = is_whole;
    if (!ph_wal_end(pager, is_whole, new_length(receiver))) {
        ph_pager_clear_caches(pager);
        return false;
    }
    ph_checkpoint_if_due(pager);
    return true;
}

bool ph_receive(struct ph_receiver *receiver) {
    if (!read_increment(receiver))
        return false;
    const bool is_applied = receiver->is_open || open_replica(receiver)
                                ? update_replica(receiver)
                                : receiver->pager.error.code == ENOENT && create_replica(receiver);
    if (!is_applied)
        return false;
    receiver->is_in_stream = !(receiver->increment.flags & PH_INCREMENT_IS_LAST);
    receiver->is_in_doubt = false;
    receiver->increments++;
    return true;
}

bool ph_receiver_is_done(struct ph_receiver *receiver) {
    return receiver->increments && !receiver->is_in_stream &&
           ph_channel_has_ended(receiver->channel);
}

void ph_receiver_close(struct ph_receiver *receiver) {
    if (receiver->has_written && ph_wal_may_write(&receiver->pager))
        ph_checkpoint_and_shrink(&receiver->pager);
    ph_pager_close(&receiver->pager);
    ph_file_close(&receiver->new_file.name);
    receiver->is_open = receiver->has_written = receiver->is_in_stream = false;
    receiver->digest = receiver->increments = 0;
}
