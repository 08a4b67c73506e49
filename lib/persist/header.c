#include "lib/persist/header.h"

#include "lib/os/clock.h"
#include "lib/persist/checksum.h"
#include "lib/persist/stream.h"

#include <string.h>

enum { COPIES = 2 };

/* Room for a small heap, so that its first commit need not wait for each stream to grow. */
static const uint16_t first_pages[PH_STREAMS] = {
    [PH_STREAM_DATA] = PH_GROUP_SLOTS * PH_UNIT_PAGES,
    [PH_STREAM_TABLES] = PH_TABLES_GROUP_PAGE + PH_GROUP_PAGES,
    [PH_STREAM_SUMS + PH_STREAM_DATA] = 1,
    [PH_STREAM_SUMS + PH_STREAM_TABLES] = 1,
    [PH_STREAM_LOG] = 64,
};

static bool has_magic(const struct ph_header *header) {
    return memcmp(header->magic, PH_MAGIC, sizeof header->magic) == 0;
}

static bool is_whole(const struct ph_header *header) {
    return has_magic(header) && ph_is_sealed(header, 0);
}

static bool is_sound(const struct ph_header *header) {
    if (header->units > UINT32_MAX || !ph_streams_are_sound(header))
        return false;
    for (unsigned part = 0; part < PH_PARTS; part++)
        if (header->sum_pages[part] > ph_stream_capacity(header, PH_STREAM_SUMS + part))
            return false;
    return header->version && header->address && header->address % PH_UNIT == 0;
}

static bool choose(struct ph_store *store, const struct ph_header *copies, uint64_t length) {
    struct ph_trouble *trouble = &store->trouble;
    if (!has_magic(&copies[0]) && !has_magic(&copies[1]))
        return PH_FAIL(trouble, EINVAL, "the file is %s", length ? "not a phalloc heap" : "empty");
    const unsigned best =
        !is_whole(&copies[0]) || (is_whole(&copies[1]) && copies[1].sequence > copies[0].sequence);
    const struct ph_header *header = &copies[best];
    const bool whole = is_whole(header);

    uint32_t version = whole || copies[0].version == copies[1].version ? header->version : 0;
    if (whole && store->disk.writable)
        version = (uint32_t)ph_max(version, header->write_version);
    if (version > PH_FORMAT_VERSION)
        return PH_FAIL(trouble, ENOTSUP, "the file needs a newer phalloc: its format is %u, not %d",
                       version, PH_FORMAT_VERSION);
    if (whole && !is_sound(header))
        return PH_DAMAGED(store, "its header makes no sense");
    if (length < (whole ? header->units * PH_UNIT : PH_UNIT))
        return PH_FAIL(trouble, EBADMSG, "the file has been truncated, to %lu bytes", length);
    if (!whole)
        return PH_DAMAGED(store, "both copies of its header fail their checksums");
    store->header = *header;
    store->session.best_header = best;
    return true;
}

/* A file that is too short leaves zeroes in them. */
static const struct ph_header *read_copies(struct ph_store *store) {
    if (!ph_area_reserve(&store->scratch, (size_t)COPIES * PH_PAGE)) {
        ph_store_lacks_memory(store);
        return NULL;
    }
    struct ph_header *copies = memset(store->scratch.data, 0, (size_t)COPIES * PH_PAGE);
    const int error = ph_disk_read(&store->disk, 0, copies, (size_t)COPIES * PH_PAGE);
    return !error || error == ENODATA || ph_store_cannot(store, error, "read the file") ? copies
                                                                                        : NULL;
}

bool ph_header_read(struct ph_store *store) {
    /* In this order, since a writer lengthens the file before it says so. */
    const struct ph_header *copies = read_copies(store);
    if (!copies)
        return false;
    struct ph_disk_size size;
    const int error = ph_disk_measure(&store->disk, &size);
    return error ? ph_store_cannot(store, error, "read the file")
                 : choose(store, copies, size.length);
}

/* Every writer writes a header before its first transaction. */
bool ph_header_is_current(struct ph_store *store) {
    const struct ph_header *copies = read_copies(store);
    for (size_t copy = 0; copies && copy < COPIES; copy++) {
        if (copies[copy].sequence > store->header.sequence && is_whole(&copies[copy])) {
            store->session.broken = ESTALE;
            return PH_FAIL(&store->trouble, ESTALE,
                           "another process has written the file without seeing this one's lock");
        }
    }
    return copies;
}

static bool lengthen(struct ph_store *store, const struct ph_header *header) {
    const int error = ph_disk_lengthen(&store->disk, header->units * PH_UNIT);
    return !error || ph_store_cannot(store, error, "lengthen the file");
}

static bool write_copy(struct ph_store *store, const struct ph_header *header, unsigned copy) {
    return ph_store_write(store, (uint64_t)copy * PH_PAGE, header, PH_PAGE);
}

bool ph_header_create(struct ph_store *store, uintptr_t address) {
    struct ph_header *header = &store->header;
    *header = (struct ph_header){
        .magic = PH_MAGIC,
        .version = PH_FORMAT_VERSION,
        .write_version = PH_FORMAT_VERSION,
        .identity = ph_unique_number(),
        .address = address,
        .units = 1,
        .epoch = ph_unique_number(),
        .state.time = ph_calendar_time(),
    };
    for (unsigned stream = 0; stream < PH_STREAMS; stream++)
        ph_stream_extend(header, stream, first_pages[stream]);
    ph_seal(header, 0);
    return lengthen(store, header) && write_copy(store, header, 0) && write_copy(store, header, 1);
}

/*
 * The second copy needs no sync of its own. It is there so that damage to one copy does not bring
 * an old header back, and the first sync here settles it before the other is touched again.
 */
bool ph_header_write(struct ph_store *store, struct ph_header *header) {
    struct ph_session *session = &store->session;
    header->sequence++;
    header->vouched = session->state.transaction;
    ph_seal(header, 0);
    if (!ph_store_sync(store, "what a new header relies on") ||
        !write_copy(store, header, !session->best_header) ||
        !ph_store_sync(store, "a new header") || !write_copy(store, header, session->best_header)) {
        session->broken = store->trouble.error;
        return false;
    }
    store->header = *header;
    session->header_is_ours = true;
    return true;
}

bool ph_header_renew(struct ph_store *store) {
    struct ph_header header = store->header;
    return ph_header_write(store, &header);
}

static PH_NOINLINE bool grow(struct ph_store *store, unsigned stream, uint64_t pages) {
    struct ph_header header = store->header;
    if (!ph_stream_extend(&header, stream, pages))
        return ph_store_cannot(store, EFBIG, "lengthen the file");
    return lengthen(store, &header) && ph_header_write(store, &header);
}

bool ph_header_reserve(struct ph_store *store, unsigned stream, uint64_t pages) {
    return pages <= ph_stream_capacity(&store->header, stream) || grow(store, stream, pages);
}

bool ph_header_set_aside(struct ph_store *store, unsigned stream, uint64_t pages) {
    if (!ph_header_reserve(store, stream, pages))
        return false;
    for (uint64_t done = 0; done < pages;) {
        const struct ph_piece piece =
            ph_stream_piece(&store->header, ph_page_in(stream, done), pages - done);
        const int error = ph_disk_fill(&store->disk, piece.offset, piece.pages * PH_PAGE);
        if (error)
            return ph_store_cannot(store, error, "set space aside for the collection");
        done += piece.pages;
    }
    return true;
}
