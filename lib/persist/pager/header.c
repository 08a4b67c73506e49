#include "lib/persist/pager/header.h"

#include "lib/os/core/clock.h"
#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/stream.h"

#include <string.h>

enum { COPIES = 2 };

/* Room for a small heap, so that its first commit need not wait for each stream to grow. */
static const uint16_t initial_pages[PH_STREAMS] = {
    [PH_STREAM_DATA] = PH_GROUP_SLICES * PH_UNIT_PAGES,
    [PH_STREAM_TABLES] = 256,
    [PH_STREAM_CHECKSUMS + PH_STREAM_DATA] = 1,
    [PH_STREAM_CHECKSUMS + PH_STREAM_TABLES] = 1,
    [PH_STREAM_WAL] = 64,
};

static bool has_magic(const struct ph_file_header *header) {
    return memcmp(header->magic, PH_MAGIC, sizeof header->magic) == 0;
}

static bool is_intact(const struct ph_file_header *header) {
    return has_magic(header) && ph_embedded_checksum_matches(header, 0);
}

static bool is_valid(const struct ph_file_header *header) {
    if (header->units > UINT32_MAX || !ph_streams_are_valid(header))
        return false;
    for (unsigned stream = 0; stream < PH_CONTENT_STREAMS; stream++)
        if (header->checksum_pages[stream] >
            ph_stream_capacity(header, PH_STREAM_CHECKSUMS + stream))
            return false;
    return header->sealed.end <= ph_stream_capacity(header, ph_other_wal(header)) &&
           header->version && header->address && header->address % PH_UNIT == 0;
}

static bool choose_copy(struct ph_pager *pager, const struct ph_file_header *copies,
                        uint64_t length) {
    struct ph_error *error = &pager->error;
    if (!has_magic(&copies[0]) && !has_magic(&copies[1]))
        return PH_FAIL(error, EINVAL, "the file is %s", length ? "not a phalloc heap" : "empty");
    const unsigned current = !is_intact(&copies[0]) ||
                             (is_intact(&copies[1]) && copies[1].sequence > copies[0].sequence);
    const struct ph_file_header *header = &copies[current];
    const bool intact = is_intact(header);

    uint32_t version = intact || copies[0].version == copies[1].version ? header->version : 0;
    if (intact && pager->file.writable)
        version = (uint32_t)ph_max(version, header->write_version);
    if (version > PH_FORMAT_VERSION)
        return PH_FAIL(error, ENOTSUP, "the file needs a newer phalloc: its format is %u, not %d",
                       version, PH_FORMAT_VERSION);
    if (intact && !is_valid(header))
        return PH_DAMAGED(&pager->error, "its header makes no sense");
    if (length < (intact ? header->units * PH_UNIT : PH_UNIT))
        return PH_FAIL(error, EBADMSG, "the file has been truncated, to %lu bytes", length);
    if (!intact)
        return PH_DAMAGED(&pager->error, "both copies of its header fail their checksums");
    pager->header = *header;
    pager->session.header_copy_read = current;
    return true;
}

/* Reads both copies into the scratch pages. What lies beyond the file's end reads as zero. */
static bool read_copies(struct ph_pager *pager) {
    const size_t size = (size_t)COPIES * PH_PAGE;
    const int code = ph_file_read(&pager->file, 0, memset(pager->scratch.data, 0, size), size);
    return code == ENODATA || ph_pager_check(pager, code, "read the file");
}

bool ph_header_read(struct ph_pager *pager) {
    struct ph_file_size size;
    /* The size is read last, since a writer extends the file before its header says so. */
    return read_copies(pager) &&
           ph_pager_check(pager, ph_file_get_size(&pager->file, &size), "read the file") &&
           choose_copy(pager, pager->scratch.data, size.length);
}

/* Every writer writes a header before its first transaction. */
bool ph_header_is_current(struct ph_pager *pager) {
    const struct ph_file_header *copies = pager->scratch.data;
    if (!read_copies(pager))
        return false;
    for (size_t copy = 0; copy < COPIES; copy++) {
        if (copies[copy].sequence > pager->header.sequence && is_intact(&copies[copy])) {
            pager->session.failure_code = ESTALE;
            return PH_FAIL(&pager->error, ESTALE,
                           "another process has written the file without seeing this one's lock");
        }
    }
    return true;
}

static bool extend_file(struct ph_pager *pager, const struct ph_file_header *header) {
    ph_pager_unlock(pager);
    const int code = ph_file_extend(&pager->file, header->units * PH_UNIT);
    ph_pager_lock(pager);
    return ph_pager_check(pager, code, "lengthen the file");
}

bool ph_header_create(struct ph_pager *pager, uintptr_t address) {
    struct ph_file_header *header = &pager->header;
    *header = (struct ph_file_header){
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
        ph_stream_extend(header, stream, initial_pages[stream]);
    ph_embed_checksum(header, 0);
    return extend_file(pager, header) && ph_write_header_page(pager, 0, header) &&
           ph_write_header_page(pager, 1, header);
}

/*
 * The second write ensures that damage to one copy cannot bring an old header back. It needs no
 * sync of its own: the next call's first sync makes it durable before the other copy is touched.
 */
bool ph_header_write(struct ph_pager *pager, struct ph_file_header *header) {
    struct ph_session *session = &pager->session;
    header->version = header->write_version = PH_FORMAT_VERSION;
    header->sequence++;
    header->durable_transaction = session->state.transaction;
    ph_embed_checksum(header, 0);
    if (!ph_pager_sync(pager, "what a new header relies on") ||
        !ph_write_header_page(pager, !session->header_copy_read, header) ||
        !ph_pager_sync(pager, "a new header") ||
        !ph_write_header_page(pager, session->header_copy_read, header)) {
        session->failure_code = pager->error.code;
        return false;
    }
    pager->header = *header;
    session->header_is_durable = true;
    return true;
}

bool ph_header_rewrite(struct ph_pager *pager) {
    struct ph_file_header header = pager->header;
    return ph_header_write(pager, &header);
}

static PH_NOINLINE bool grow(struct ph_pager *pager, unsigned stream, uint64_t pages) {
    struct ph_file_header header = pager->header;
    if (!ph_stream_extend(&header, stream, pages))
        return ph_pager_fail(pager, EFBIG, "lengthen the file");
    return extend_file(pager, &header) && ph_header_write(pager, &header);
}

bool ph_pager_grow_durably(struct ph_pager *pager, unsigned stream, uint64_t pages) {
    return pages <= ph_stream_capacity(&pager->header, stream) || grow(pager, stream, pages);
}

bool ph_pager_preallocate(struct ph_pager *pager, unsigned stream, uint64_t pages) {
    if (!ph_pager_grow_durably(pager, stream, pages))
        return false;
    PH_FOR_EACH_FILE_RANGE (range, &pager->header, ph_page_in(stream, 0), pages) {
        ph_pager_unlock(pager);
        const int code = ph_file_allocate(&pager->file, range.offset, range.pages * PH_PAGE);
        ph_pager_lock(pager);
        if (code)
            return ph_pager_fail(pager, code, "set space aside");
    }
    return true;
}
