#include "lib/persist/tool.h"

#include "lib/persist/collect/collection.h"
#include "lib/persist/open.h"
#include "lib/persist/pager/checkpoint.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/snapshots.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"
#include "lib/persist/replicate/copy.h"
#include "lib/persist/replicate/receive.h"
#include "lib/persist/replicate/send.h"

#include <stdio.h>

static struct {
    const char *path;
    struct ph_error error;
    struct ph_view view;
    struct ph_pager own_pager;
    struct ph_collection walk;  /* only its marker is used */
    struct ph_persistent *heap; /* if it is mapped */
    struct ph_pager target;     /* of a copy */
    struct ph_new_file copy;
    struct ph_sender sender;
    bool keeps_base; /* the sender's sums are those of a snapshot */
    struct ph_receiver receiver;
} tool;

#define WITH_PAGER(call) PH_WITH_PAGER(&tool.view, call)

/* Returns `succeeded`, and after a failure makes the pager's error the tool's. */
static bool check(bool succeeded) {
    if (!succeeded)
        tool.error = tool.view.pager->error;
    return succeeded;
}

struct ph_tool_error ph_tool_error(void) {
    return (struct ph_tool_error){tool.path, tool.error.text.buffer, tool.error.code};
}

bool ph_tool_open(const char *path, bool writable) {
    struct ph_pager *pager = &tool.own_pager;
    tool.path = path;
    tool.view = (struct ph_view){.pager = pager, .error = &tool.error};
    return check(ph_pager_open(pager, path, writable) && ph_history_load(pager));
}

void ph_tool_close(void) {
    ph_pager_close(&tool.own_pager);
}

const char *ph_tool_absolute_path(void) {
    return tool.view.pager->file.path;
}

static bool start_view(struct ph_view *view, const char *snapshot) {
    return ph_view_start(view, tool.view.pager, snapshot, &tool.error);
}

/* Inspecting. */

bool ph_tool_describe(const char *snapshot, struct ph_tool_info *info) {
    struct ph_pager *pager = tool.view.pager;
    struct ph_file_state state = pager->session.state;
    struct ph_mark_state_header saved = {0};
    struct ph_file_size size;
    struct ph_label label = {0};
    if (!start_view(&tool.view, NULL) || !WITH_PAGER(ph_label_read(pager, &label)) ||
        !ph_collection_read_saved(&tool.view, &(struct ph_collection_status){0}, &saved) ||
        (snapshot && !WITH_PAGER(ph_snapshot_find(pager, snapshot, &state))))
        return false;
    ph_file_get_size(&pager->file, &size);
    *info = (struct ph_tool_info){.version = pager->header.version,
                                  .address = pager->header.address,
                                  .heap_bytes = ph_slice_bytes(state.slices),
                                  .file_bytes = size.occupied,
                                  .wal_bytes = ph_wal_bytes(pager),
                                  .snapshots = ph_snapshot_count(pager),
                                  .state = state,
                                  .identity = pager->header.identity,
                                  .origin = label.origin,
                                  .received_commit = label.received.commit,
                                  .membership = label.membership,
                                  .has_writer = ph_file_is_locked(&pager->file, PH_LOCK_WRITER),
                                  .is_collecting = saved.pages};
    return true;
}

bool ph_tool_roots(const char *snapshot, struct ph_tool_roots *roots) {
    ph_root_vector *listed = &tool.walk.marker.roots;
    if (!start_view(&tool.view, snapshot) || !ph_view_roots(&tool.view, listed))
        return false;
    roots->count = 0;
    PH_FOR_EACH_ITEM (usage, listed)
        roots->items[roots->count++] = usage->root;
    return true;
}

size_t ph_tool_verify(void (*report)(void), ph_tool_progress *progress) {
    struct ph_pager *pager = tool.view.pager;
    const size_t snapshots = ph_snapshot_count(pager);
    uint64_t total = 0, done = 0;
    bool is_valid = true;
    for (unsigned stream = 0; stream < PH_CONTENT_STREAMS; stream++)
        total += ph_stream_capacity(&pager->header, stream);
    PH_FOR_EACH_PAGE (page, &pager->header, PH_CONTENT_STREAMS) {
        if (done++ % PH_GROUP_DATA_PAGES == 0)
            progress("verifying", done, total);
        if (!check(ph_pager_verify_page(pager, page))) {
            is_valid = false;
            report();
        }
    }
    /* Starting a walk checks every root and every run. */
    for (size_t index = 0; is_valid && index <= snapshots; index++) {
        char number[sizeof "18446744073709551615"];
        if (index < snapshots)
            (void)snprintf(number, sizeof number, "%lu", ph_snapshot_number(pager, index));
        progress("tables", index, snapshots + 1);
        if (!(is_valid = ph_tool_walk_start(index < snapshots ? number : NULL, 0, 0, NULL)))
            report();
    }
    return snapshots;
}

/* Comparing. */

struct diff {
    ph_change_visitor *visit;
    size_t page; /* the last that was compared; blocks come in address order */
    bool page_differs;
    struct side {
        struct ph_view view;
        struct ph_group group;
        char bytes[PH_PAGE]; /* of `page`, if it differs */
    } old, new;
};

static bool compare_page(struct diff *diff, size_t index) {
    struct ph_pager *pager = tool.view.pager;
    struct side *old = &diff->old, *new = &diff->new;
    const ph_page_id page = ph_page_in(PH_STREAM_DATA, index);
    struct ph_page_version before, after;
    if (!check(ph_pager_locate(pager, page, old->view.as_of, &before) &&
               ph_pager_locate(pager, page, new->view.as_of, &after)))
        return false;
    diff->page = index;
    diff->page_differs = before.checksum != after.checksum;
    return !diff->page_differs || (ph_view_read(&old->view, page, old->bytes) &&
                                   ph_view_read(&new->view, page, new->bytes));
}

/* Visits the blocks of one bitmap word. For PH_CHANGED, only those whose bytes differ. */
static bool visit_blocks(struct diff *diff, enum ph_change change, size_t slice,
                         struct ph_slice_entry run, size_t word, uint64_t bits) {
    const size_t size = ph_entry_block_size(run);
    const size_t start = ph_slice_bytes(slice) + (run.use == PH_SLICE_LARGE ? run.offset : 0);
    PH_FOR_EACH_BIT (bit, bits) {
        const size_t block = start + (word * PH_WORD_BITS + bit) * size;
        bool differs = change != PH_CHANGED;
        for (size_t from = block, part; !differs && from < block + size; from += part) {
            const size_t at = from % PH_PAGE;
            part = ph_min(block + size - from, PH_PAGE - at);
            if (from / PH_PAGE != diff->page && !compare_page(diff, from / PH_PAGE))
                return false;
            differs =
                diff->page_differs && memcmp(diff->old.bytes + at, diff->new.bytes + at, part) != 0;
        }
        if (differs)
            diff->visit(change, diff->old.view.base + block, size);
    }
    return true;
}

static bool compare_group(struct diff *diff, size_t group) {
    struct side *old = &diff->old, *new = &diff->new;
    bool ok = ph_view_group(&old->view, group, &old->group) &&
              ph_view_group(&new->view, group, &new->group);
    for (size_t index = 0; ok && index < PH_GROUP_SLICES; index++) {
        const size_t slice = group * PH_GROUP_SLICES + index;
        const struct ph_slice_entry before = old->group.entries[index],
                                    after = new->group.entries[index];
        for (size_t word = 0; ok && word < PH_SPAN_WORDS; word++) {
            const uint64_t was = old->group.live[index][word], is = new->group.live[index][word];
            const uint64_t both = ph_entries_agree(before, after) ? was & is : 0;
            ok = visit_blocks(diff, PH_REMOVED, slice, before, word, was & ~both) &&
                 visit_blocks(diff, PH_ADDED, slice, after, word, is & ~both) &&
                 visit_blocks(diff, PH_CHANGED, slice, after, word, both);
        }
    }
    return ok;
}

bool ph_tool_diff(const char *old_snapshot, const char *new_snapshot, ph_change_visitor *visit,
                  ph_tool_progress *progress) {
    struct diff diff = {.visit = visit};
    bool ok = start_view(&diff.old.view, old_snapshot) && start_view(&diff.new.view, new_snapshot);
    const size_t groups = ph_max(diff.old.view.slices, diff.new.view.slices) / PH_GROUP_SLICES;
    for (size_t group = 0; ok && group < groups; group++) {
        if (progress)
            progress("comparing", group, groups);
        ok = compare_group(&diff, group);
    }
    return ok;
}

/* Copying and replicating. */

void ph_tool_abandon_new_file(void) {
    ph_new_file_abandon(&tool.copy);
    ph_new_file_abandon(&tool.receiver.new_file);
}

/* Views a snapshot or the latest commit, and finds the number of that commit. */
static bool view_commit(const char *snapshot, uint64_t *commit) {
    struct ph_file_state state = tool.view.pager->session.state;
    const bool is_found =
        start_view(&tool.view, snapshot) &&
        (!snapshot || WITH_PAGER(ph_snapshot_find(tool.view.pager, snapshot, &state)));
    *commit = state.commit;
    return is_found;
}

bool ph_tool_copy(const char *snapshot, const char *path, ph_tool_progress *progress,
                  uint64_t *file_bytes, uint64_t *salvaged_pages) {
    uint64_t commit;
    tool.error.code = 0;
    tool.copy.pager = &tool.target;
    const bool ok = view_commit(snapshot, &commit) &&
                    ph_copy(&tool.view, commit, &tool.copy, path, progress, file_bytes);
    *salvaged_pages = tool.view.salvaged_pages;
    /* Unless reading failed, the error is the target's. */
    if (!ok && !tool.error.code) {
        tool.error = tool.target.error;
        tool.path = path;
    }
    return ok;
}

bool ph_tool_take_sums(const char *snapshot) {
    tool.keeps_base = snapshot;
    return start_view(&tool.view, snapshot) &&
           ph_sums_update(&tool.sender.sums, &tool.view, NULL, NULL);
}

bool ph_tool_read_sums(struct ph_channel *channel, const char *name) {
    tool.path = name;
    return ph_sums_read(&tool.sender.sums, channel, &tool.error);
}

bool ph_tool_has_sums(struct ph_channel *channel) {
    return ph_channel_expect(channel, PH_SUMS_GREETING);
}

bool ph_tool_write_sums(struct ph_channel *channel) {
    return ph_sums_write(&tool.sender.sums, channel, &tool.error);
}

bool ph_tool_send(struct ph_channel *channel, const char *snapshot, bool is_last,
                  ph_tool_progress *progress) {
    const unsigned flags =
        (is_last ? PH_INCREMENT_IS_LAST : 0U) | (tool.keeps_base ? PH_INCREMENT_KEEPS_BASE : 0U);
    uint64_t commit;
    tool.keeps_base = false;
    tool.sender.channel = channel;
    tool.sender.progress = progress;
    return view_commit(snapshot, &commit) && ph_send(&tool.sender, &tool.view, commit, flags);
}

bool ph_tool_await_commit(uint64_t timeout) {
    return ph_sender_await(&tool.sender, &tool.view, timeout);
}

void ph_tool_receive_start(const char *path, struct ph_channel *channel, bool forces,
                           ph_tool_progress *progress) {
    tool.path = tool.receiver.path = path;
    tool.receiver.channel = channel;
    tool.receiver.forces = forces;
    tool.receiver.progress = progress;
}

bool ph_tool_receive(struct ph_tool_receipt *receipt) {
    struct ph_receiver *receiver = &tool.receiver;
    if (!ph_receive(receiver)) {
        tool.error = receiver->pager.error;
        return false;
    }
    *receipt =
        (struct ph_tool_receipt){receiver->increment.position.commit, receiver->increment.pages};
    return true;
}

bool ph_tool_is_in_doubt(void) {
    return tool.receiver.is_in_doubt;
}

bool ph_tool_has_received_all(void) {
    return ph_receiver_is_done(&tool.receiver);
}

void ph_tool_receive_end(void) {
    ph_receiver_close(&tool.receiver);
}

/* Snapshots. */

static bool list_snapshots(struct ph_pager *pager, bool measures, struct ph_tool_snapshots *list) {
    const uint64_t *bytes = NULL;
    if (!ph_snapshots_load(pager) || (measures && !(bytes = ph_history_exclusive_bytes(pager))))
        return false;
    list->count = ph_snapshot_count(pager);
    list->next_number = pager->session.state.transaction + 1;
    for (size_t index = 0; index < list->count; index++)
        list->items[index] =
            (struct ph_tool_snapshot){*ph_snapshot_at(pager, index), bytes ? bytes[index] : 0,
                                      ph_snapshot_is_in_use(pager, index)};
    return true;
}

bool ph_tool_snapshots(bool measures, struct ph_tool_snapshots *list) {
    return WITH_PAGER(list_snapshots(tool.view.pager, measures, list));
}

bool ph_tool_create_snapshot(const char *name) {
    const struct ph_retention keep_all = {.count = SIZE_MAX};
    return WITH_PAGER(ph_snapshot_create(tool.view.pager, name, keep_all));
}

bool ph_tool_rename_snapshot(const char *snapshot, const char *name) {
    return WITH_PAGER(ph_snapshot_rename(tool.view.pager, snapshot, name));
}

bool ph_tool_may_drop_snapshot(const char *snapshot, size_t *index) {
    return WITH_PAGER(ph_snapshot_may_drop(tool.view.pager, snapshot, index));
}

/* On a full disk, earlier drops can make room for this one. A mapped file cannot be shrunk. */
bool ph_tool_drop_snapshot(const char *snapshot) {
    struct ph_pager *pager = tool.view.pager;
    return WITH_PAGER(ph_snapshot_drop(pager, snapshot) ||
                      ((pager->error.code == ENOSPC || pager->error.code == EDQUOT) && !tool.heap &&
                       ph_checkpoint_and_shrink(pager) && ph_snapshot_drop(pager, snapshot)));
}

bool ph_tool_restore(const char *snapshot, struct ph_file_state *state) {
    return WITH_PAGER(ph_snapshot_find(tool.view.pager, snapshot, state) &&
                      ph_snapshot_restore(tool.view.pager, snapshot));
}

bool ph_tool_shrink(void) {
    ph_checkpoint_and_shrink(tool.view.pager);
    return check(!tool.view.pager->session.failure_code);
}

/* Walking. */

bool ph_tool_walk_start(const char *snapshot, size_t memory, unsigned rules,
                        const struct ph_peers *peers) {
    return start_view(&tool.walk.marker.view, snapshot) &&
           ph_disk_marker_start(&tool.walk.marker, memory, rules, 0, NULL, peers);
}

bool ph_tool_walk_step(ph_disk_observer *observer_or_null) {
    tool.walk.marker.observe = observer_or_null;
    return ph_disk_marker_step(&tool.walk.marker, PH_DEFAULT_STEP_EFFORT);
}

static struct ph_collection *collection_or_walk(void) {
    return tool.heap && tool.heap->collection ? tool.heap->collection : &tool.walk;
}

struct ph_tool_findings ph_tool_findings(void) {
    const struct ph_collection *found = collection_or_walk();
    return (struct ph_tool_findings){.progress = &found->marker.progress,
                                     .roots = found->marker.roots.items,
                                     .base = found->marker.view.base,
                                     .address_mask = found->marker.filter.address_mask,
                                     .status = found->status,
                                     .is_idle = found->marker.is_idle,
                                     .unsent = found->marker.remote.unsent_count,
                                     .is_collection = found != &tool.walk,
                                     .is_resumed = found->is_resumed,
                                     .is_sweeping = found->is_sweeping,
                                     .is_complete = found->is_complete};
}

struct ph_tool_block ph_tool_block_at(uintptr_t address) {
    struct ph_disk_marker *walk = &tool.walk.marker;
    const size_t offset = address - walk->view.base;
    if (offset >= ph_slice_bytes(walk->view.slices) || !ph_disk_entry_at(walk, offset)->words)
        return (struct ph_tool_block){0};
    const struct ph_mark_entry *entry = ph_disk_entry_at(walk, offset);
    const size_t index = ph_mark_entry_index(entry, offset);
    return (struct ph_tool_block){ph_mark_entry_offset(entry, index),
                                  ph_disk_block_size(walk, entry),
                                  ph_disk_marks(walk, entry, index)->unreached & ph_bit(index)};
}

bool ph_tool_read_page(size_t offset, void *bytes) {
    return ph_view_read(&tool.walk.marker.view, ph_page_in(PH_STREAM_DATA, offset / PH_PAGE),
                        bytes);
}

/* Collecting. */

bool ph_tool_map(const char *path) {
    const struct ph_open_settings settings = {
        .presence = PH_OPEN_EXISTING, .untracked = true, .lock_timeout = PH_WRITER_LOCK_TIMEOUT};
    tool.path = path;
    tool.heap = ph_persistent_open(path, &settings, false, &tool.error);
    tool.view = (struct ph_view){tool.heap ? &tool.heap->pager : NULL, .error = &tool.error};
    return tool.heap;
}

bool ph_tool_collect_start(size_t memory, unsigned rules, const struct ph_peers *peers) {
    struct ph_collection_settings settings = ph_collection_settings(memory, rules);
    settings.peers = peers;
    return ph_collection_begin(tool.heap, settings, &tool.error);
}

void ph_tool_collect_stop(void) {
    ph_collection_stop(tool.heap, true);
}

bool ph_tool_collect_step(void) {
    return ph_collection_step(tool.heap, &tool.error);
}

bool ph_tool_collect_cancel(void) {
    return ph_collection_cancel(tool.heap, &tool.error);
}

bool ph_tool_unmap(bool commits) {
    const bool is_closed = ph_persistent_close(tool.heap, commits, &tool.error);
    tool.heap = NULL;
    return is_closed;
}

/* Groups. */

bool ph_tool_check_alone(void) {
    return WITH_PAGER(ph_label_check_alone(tool.view.pager));
}

bool ph_tool_set_membership(struct ph_membership membership) {
    struct ph_pager *pager = tool.view.pager;
    struct ph_label label = {0};
    if (!WITH_PAGER(ph_label_read(pager, &label)))
        return false;
    label.membership = membership;
    return WITH_PAGER(ph_label_write(pager, label));
}

/* Returns `succeeded`, and after a failure makes the marker's error the tool's. */
static bool check_marker(bool succeeded) {
    if (!succeeded && collection_or_walk() != &tool.walk)
        tool.error = collection_or_walk()->error;
    return succeeded;
}

bool ph_tool_take_references(struct ph_references *references, size_t limit, size_t *count) {
    return check_marker(
        ph_remote_set_take(&collection_or_walk()->marker, references, limit, count));
}

bool ph_tool_mark_references(struct ph_references references) {
    return check_marker(ph_remote_set_mark(&collection_or_walk()->marker, references));
}

void ph_tool_end_marking(void) {
    collection_or_walk()->marker.awaits_peers = false;
}
