#include "lib/heap/span/zero.h"

#include "lib/heap/space/probe.h"
#include "policies/heap/zero_probe.h"

enum { PAGE = PH_ZERO_PROBE_PAGE };

static bool is_zero(const char *start, size_t size) {
    /* Bytes a cache line apart are aligned alike, which lets memcmp run at full speed. */
    static const char zeroes[PH_CACHE_LINE];
    const size_t head = ph_min(size, sizeof zeroes);
    return memcmp(start, zeroes, head) == 0 && memcmp(start, start + head, size - head) == 0;
}

static bool is_blank(const void *start, size_t index) {
    return is_zero((const char *)start + index * PAGE, PAGE);
}

/* Zeroes a range by releasing its whole pages and writing to the rest. False if that fails. */
static bool release(char *start, size_t size) {
    const size_t head = -(uintptr_t)start % ph_page_size();
    const size_t whole = ph_round_down(ph_excess(size, head), ph_page_size());
    if (!whole || !ph_release_pages(start + head, whole))
        return false;
    memset(start, 0, head);
    memset(start + head + whole, 0, size - head - whole);
    return true;
}

/*
 * Writes only to the pages that are not blank, and returns what it found. The kernel may replace a
 * page that was freed with MADV_FREE by zeroes at any moment. That is harmless: a page that reads
 * as zero stays so, and any other is written in full.
 */
static struct ph_blank_pages zero_written_pages(char *start, size_t size) {
    struct ph_blank_pages found = {0};
    char *const end = start + size;
    char *written = start; /* consecutive written pages are zeroed by one call */
    for (char *page = start, *next; page < end; page = next) {
        next = page + ph_min(PAGE - (uintptr_t)page % PAGE, (size_t)(end - page));
        /* A program is likeliest to have written whole pages from the start of the block. */
        const char *likeliest = page + ((uintptr_t)start - (uintptr_t)page) % PAGE;
        if ((likeliest < next && *likeliest) || !is_zero(page, (size_t)(next - page)))
            continue;
        memset(written, 0, (size_t)(page - written));
        found.surround_writes |= written != start && written != page;
        found.bytes += (size_t)(next - page);
        written = next;
    }
    memset(written, 0, (size_t)(end - written));
    return found;
}

/*
 * A blank start suggests memory that no block has used: the rest of a huge page, or of a span. If
 * the program will fill it, releasing would split the first, and reading fault the second twice.
 * A large range may merely start in the slack after a block, so its middle must be blank too.
 */
static bool is_unused_and_will_be_filled(const struct ph_space *space, const char *start,
                                         size_t size, size_t block_size) {
    return size < PH_CHUNK_SIZE && ph_density_predicts_dense(&space->density, block_size) &&
           is_blank(start, 0) && (size <= PH_CLASS_MAX_SIZE || is_blank(start, size / PAGE / 2));
}

void *ph_zero_pages(const struct ph_space *space, void *start, size_t size, size_t block_size) {
    static PH_THREAD_LOCAL struct ph_zero_habit habit;
    if (size <= PH_CLASS_MAX_SIZE && ph_zero_habit_skips_reading(&habit))
        return memset(start, 0, size);
    /* A page of a heap file that had no live block is in no commit until it is written. */
    if (space->maps_file || is_unused_and_will_be_filled(space, start, size, block_size))
        return memset(start, 0, size);
    /* A large range is worth a sample, which may save reading all of it. */
    if (size > PH_CLASS_MAX_SIZE &&
        !ph_zero_probe_finds_dense(start, size / PAGE, is_blank, PH_BLANKS_FOR_WRITING) &&
        release(start, size))
        return start;
    const struct ph_blank_pages blank = zero_written_pages(start, size);
    ph_zero_habit_note(&habit, size, blank);
    if (blank.surround_writes && ph_zero_probe_releases(size, blank, ph_used_bytes(space)))
        release(start, size);
    return start;
}

/* A probe will take such a page back if the program leaves it blank. */
static bool is_in_unconfirmed_huge_page(struct ph_space *space, const void *address) {
    ph_lock(&space->lock);
    const bool is_in = ph_probe_has_huge_page(space, ph_slice_of(space, address));
    ph_unlock(&space->lock);
    return is_in;
}

void ph_zero_by_releasing(struct ph_space *space, void *start, size_t size, size_t block_size) {
    const bool keeps_pages = size < PH_MIN_SIZE_TO_SKIP_ZEROING ||
                             (is_unused_and_will_be_filled(space, start, size, block_size) &&
                              is_in_unconfirmed_huge_page(space, start));
    if (keeps_pages || !release(start, size))
        ph_zero(space, start, size, block_size);
}
