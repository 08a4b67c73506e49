/* What docs/format.md fixes for good, and files that a later release might write. */
#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"
#include "policies/arithmetic.h"
#include "policies/heap/size_class.h"
#include "tests/heap/support/isolate.h"
#include "tests/persist/support/files.h"

#include <string.h>

/* The values are those of the reference implementation of XXH64. */
ISOLATED_TEST(checksums_are_xxh64) {
    struct ph_checksum_page page;
    for (size_t index = 0; index < PH_PAGE; index++)
        ((uint8_t *)&page)[index] = (uint8_t)(index * 7 % 251);
    assert_int_equal(ph_page_checksum(&page, ph_page_in(PH_STREAM_TABLES, 5)), 0x65a00c2919ea583d);
    ph_embed_checksum(&page, 9);
    assert_int_equal(page.checksum, 0x9baf3967cbd35b89);
    assert_true(ph_embedded_checksum_matches(&page, 9) && !ph_embedded_checksum_matches(&page, 10));
}

ISOLATED_TEST(fields_are_where_the_specification_says) {
    assert_true(offsetof(struct ph_file_header, version) == 16 &&
                offsetof(struct ph_file_header, state) == 72 &&
                offsetof(struct ph_file_header, extents) == 136 &&
                offsetof(struct ph_file_header, phase) == 2184 &&
                offsetof(struct ph_file_header, sealed) == 2200 &&
                offsetof(struct ph_wal_record, differences_checksum) == 56 &&
                offsetof(struct ph_wal_record, entries) == 72 &&
                offsetof(struct ph_snapshot, name) == 40);
}

/* Other classes would need a way to restore the spans of files that exist. */
ISOLATED_TEST(the_size_classes_are_those_of_the_specification) {
    size_t size = 0;
    for (size_t index = PH_CLASS_FIRST; index < PH_CLASS_END; index++) {
        size += size < 256 ? 16 : (size_t)1 << (ph_log2(size) - 3);
        size_t slices = 1;
        while (slices * PH_UNIT % size > slices * PH_UNIT / 16)
            slices++;
        assert_int_equal(ph_classes[index].size, size);
        assert_int_equal(ph_classes[index].span_slices, slices);
    }
    assert_int_equal(size, 16 << 14);
}

static struct ph_pager pager;

static void create_with_versions(uint32_t version, uint32_t write_version) {
    struct ph_file_header header;
    assert_true(ph_pager_create(&pager, "heap", (uintptr_t)1 << 40));
    read_at("heap", 0, &header, sizeof header);
    header.version = version;
    header.write_version = write_version;
    header.sequence++;
    ph_embed_checksum(&header, 0);
    write_at("heap", PH_PAGE, &header, sizeof header);
}

static bool opens(bool writable) {
    const bool opened = ph_pager_open(&pager, "heap", writable);
    ph_pager_close(&pager);
    if (!opened) {
        assert_int_equal(pager.error.code, ENOTSUP);
        assert_non_null(strstr(pager.error.text.buffer, "needs a newer phalloc"));
    }
    return opened;
}

FILE_TEST(a_newer_format_is_refused) {
    create_with_versions(PH_FORMAT_VERSION + 1, PH_FORMAT_VERSION + 1);
    assert_false(opens(false) || opens(true));
}

FILE_TEST(a_file_that_only_a_newer_release_can_change_can_still_be_read) {
    create_with_versions(1, PH_FORMAT_VERSION + 1);
    assert_true(opens(false) && !opens(true));
}

static void commit_pages(size_t count, char filler) {
    char bytes[PH_PAGE];
    memset(bytes, filler, sizeof bytes);
    bool filled = ph_wal_begin(&pager);
    for (size_t index = 0; filled && index < count; index++)
        filled = ph_wal_put(&pager, ph_page_in(PH_STREAM_TABLES, index), bytes);
    assert_true(ph_wal_end(&pager, filled, 0));
}

/* The search for a later transaction passes over holes, here through several extents of the WAL. */
FILE_TEST(a_hole_in_the_log_is_damage_if_a_transaction_follows) {
    assert_true(ph_pager_create(&pager, "heap", (uintptr_t)1 << 40));
    assert_true(ph_pager_open(&pager, "heap", true));
    assert_true(ph_pager_grow_durably(&pager, PH_STREAM_TABLES, 1000) &&
                ph_pager_grow_durably(&pager, PH_STREAM_WAL, 1000));
    commit_pages(200, 1);
    const uint64_t end_of_first = pager.session.wal_end;
    commit_pages(1, 2);
    assert_int_equal(pager.header.durable_transaction, 0);
    ph_stream_punch(&pager, ph_page_in(PH_STREAM_WAL, 0), end_of_first);
    ph_pager_close(&pager);
    assert_false(ph_pager_open(&pager, "heap", false));
    assert_non_null(strstr(pager.error.text.buffer, "transaction 1 in its log"));
}
