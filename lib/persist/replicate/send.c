#include "lib/persist/replicate/send.h"

#include "lib/persist/pager/refresh.h"
#include "lib/persist/replicate/new_file.h"

static bool check(const struct ph_sender *sender, struct ph_view *view, bool succeeded) {
    return succeeded || ph_fail_channel(view->error, sender->channel, "writing the stream");
}

static bool send_page(struct ph_sender *sender, struct ph_view *view, ph_page_id page) {
    char bytes[PH_PAGE];
    const size_t size = ph_sums_get(&sender->sums, page) == PH_ABSENT ? 0 : PH_PAGE;
    return (!size || ph_view_read(view, page, bytes)) &&
           check(sender, view,
                 ph_channel_write(sender->channel, PH_FRAME_PAGE, &page, sizeof page, bytes, size));
}

/* Finds the pages that have changed, and describes the increment. */
static bool prepare(struct ph_sender *sender, struct ph_view *view, uint64_t commit,
                    struct ph_increment *increment) {
    struct ph_sums *sums = &sender->sums;
    struct ph_label label = {0};
    if (!PH_WITH_PAGER(view, ph_label_read(view->pager, &label)))
        return false;
    if (sums->origin && sums->origin != label.origin)
        return PH_FAIL(view->error, EXDEV, "the base belongs to another heap");
    const uint64_t base = sums->digest;
    ph_vector_clear(&sender->changed);
    if (!ph_sums_update(sums, view, sender->has_refreshed ? sender->suspects : NULL,
                        &sender->changed))
        return false;
    sender->has_refreshed = false;
    *increment = (struct ph_increment){
        .origin = label.origin,
        .address = view->base,
        .slices = view->slices,
        .base = base,
        .digest = sums->digest,
        .pages = ph_vector_count(&sender->changed),
        .position = ph_position_of(view->pager, label, commit),
        /* A snapshot may be older than what the file has received. */
        .parent = view->as_of == PH_LATEST ? label.received : (struct ph_position){0},
        .membership = label.membership,
    };
    return true;
}

/* A reader can see a commit before its writer has synced it, and a replica must not get ahead. */
static bool make_durable(struct ph_sender *sender, struct ph_pager *pager) {
    const int code =
        sender->synced == pager->session.state.transaction ? 0 : ph_file_sync(&pager->file);
    sender->synced = pager->session.state.transaction;
    /* A file system that cannot be written may have no way to sync. */
    return code == EROFS || code == EINVAL || ph_pager_check(pager, code, "sync the file");
}

bool ph_send(struct ph_sender *sender, struct ph_view *view, uint64_t commit, unsigned flags) {
    struct ph_channel *channel = sender->channel;
    struct ph_increment increment;
    if (!PH_WITH_PAGER(view, make_durable(sender, view->pager)) ||
        !prepare(sender, view, commit, &increment))
        return false;
    increment.flags = flags;
    if (!check(sender, view,
               (sender->increments++ || ph_channel_greet(channel, PH_STREAM_GREETING)) &&
                   ph_channel_write(channel, PH_FRAME_INCREMENT, &increment, sizeof increment, NULL,
                                    0)))
        return false;
    for (size_t index = 0; index < increment.pages; index++) {
        if (sender->progress && (index + 1) % PH_PAGES_PER_PROGRESS == 0)
            sender->progress("sending", index, increment.pages);
        if (!send_page(sender, view, sender->changed.items[index]))
            return false;
    }
    return check(sender, view, ph_channel_flush(channel));
}

struct refresh {
    struct ph_sender *sender;
    struct ph_pager *pager;
};

static bool suspect(void *context, ph_page_id page) {
    const struct refresh *refresh = context;
    if (ph_stream_of(page) >= PH_REPLICATED_STREAMS)
        return true;
    struct ph_bitset *pages = &refresh->sender->suspects[ph_stream_of(page)];
    if (!ph_bitset_reserve(pages, ph_index_of(page) + 1))
        return ph_error_no_memory(&refresh->pager->error);
    ph_bitset_insert(pages, ph_index_of(page));
    return true;
}

bool ph_sender_await(struct ph_sender *sender, struct ph_view *view, uint64_t timeout) {
    struct ph_pager *pager = view->pager;
    for (unsigned stream = 0; !sender->has_refreshed && stream < PH_REPLICATED_STREAMS; stream++)
        ph_bitset_clear(&sender->suspects[stream]);
    sender->has_refreshed = true;
    return PH_WITH_PAGER(view,
                         ph_pager_await_commit(pager, timeout, &(bool){false}) &&
                             ph_check_still_named(pager) &&
                             ph_pager_refresh(pager, suspect, &(struct refresh){sender, pager}));
}

void ph_sender_free(struct ph_sender *sender) {
    for (unsigned stream = 0; stream < PH_REPLICATED_STREAMS; stream++)
        ph_bitset_drop(&sender->suspects[stream]);
    ph_sums_free(&sender->sums);
    ph_vector_free(&sender->changed);
}
