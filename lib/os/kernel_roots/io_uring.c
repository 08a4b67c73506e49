#include "lib/os/kernel_roots/io_uring.h"

#include "lib/os/kernel_roots/io_uring_abi.h"
#include "lib/os/kernel_roots/io_uring_mirror.h"
#include "policies/arithmetic.h"

#include <string.h>

enum { ALL_FLAGS = 0xffff, MAX_HEADER_SIZE = 320, HEADER_ALIGNMENT = 64 };

static const char busy[] = "an io_uring has requests in flight whose submission was not seen";
static const char unreadable[] = "the state of an io_uring cannot be read";
static const char uncountable[] = "an io_uring has multishot, zero-copy or forwarded completions, "
                                  "so its requests in flight cannot be counted";
static const char has_provided[] = "an io_uring has provided buffers, which cannot be seen";

/* Parses "3: 0x7f00/4096", or "3: <none>". */
static bool parse_buffer(struct ph_rings *rings, struct ph_line line) {
    uint64_t address, size;
    if (!ph_line_seek(&line, "0x"))
        return ph_line_contains(line, "<none>");
    if (!ph_line_number(&line, 16, &address) || !ph_line_consume(&line, "/") ||
        !ph_line_number(&line, 10, &size) || size > UINTPTR_MAX - address)
        return false;
    return !size || (ph_buffer_append(rings->roots, &address, sizeof address) &&
                     ph_vector_push(&rings->buffers, {address, address + size}));
}

static bool parse_item(struct ph_rings *rings, struct ph_ring *ring, struct ph_line line) {
    if (ring->last_field == PH_RING_FIELDS)
        return true;
    ring->listed[ring->last_field]++;
    if (ring->last_field == PH_RING_BUFFERS)
        return parse_buffer(rings, line);
    uint64_t user_data;
    return ring->last_field != PH_RING_OVERFLOWS ||
           (ph_line_seek(&line, "user_data=") && ph_line_number(&line, 10, &user_data) &&
            ph_buffer_append(rings->roots, &user_data, sizeof user_data));
}

bool ph_rings_parse(void *context, struct ph_line line) {
    static const char labels[PH_RING_FIELDS][16] = {
        "ino:",    "SqMask:",   "CqMask:",   "SqTail:",        "CachedSqHead:",
        "CqTail:", "UserBufs:", "PollList:", "CqOverflowList:"};
    struct ph_rings *rings = context;
    struct ph_ring *ring = &rings->all.items[ph_vector_count(&rings->all) - 1];
    if (line.at == line.end)
        return true;
    if (*line.at < 'A')
        return parse_item(rings, ring, line);
    enum ph_ring_field field = 0;
    while (field < PH_RING_FIELDS && !ph_line_consume(&line, labels[field]))
        field++;
    ring->last_field = field;
    ring->known |= 1U << field;
    ph_line_skip_spaces(&line);
    const unsigned base = ph_line_consume(&line, "0x") ? 16 : 10;
    return field >= PH_RING_POLLS || ph_line_number(&line, base, &ring->values[field]);
}

void ph_rings_begin(struct ph_rings *rings, struct ph_buffer *roots) {
    ph_vector_clear(&rings->all);
    ph_vector_clear(&rings->buffers);
    rings->roots = roots;
}

const char *ph_rings_add_descriptor(struct ph_rings *rings, int descriptor) {
    if (!ph_vector_push(&rings->all, {.last_field = PH_RING_FIELDS}))
        return ph_reason_no_memory;
    if (!ph_proc_lines(ph_proc_open_fdinfo(descriptor), ph_rings_parse, rings))
        return ph_reason_no_fdinfo;
    /* Linux shows too little before 5.18, and leaves lists out while the ring is locked. */
    const struct ph_ring *ring = &rings->all.items[ph_vector_count(&rings->all) - 1];
    const unsigned all = (1U << PH_RING_FIELDS) - 1;
    return (ring->known & all) == all &&
                   ring->listed[PH_RING_BUFFERS] == ring->values[PH_RING_BUFFERS]
               ? NULL
               : unreadable;
}

/* Looks at the entries of past requests. */
static const char *check_submissions(struct ph_rings *rings, const struct ph_ring *ring,
                                     const struct ph_sqe *entries, size_t size) {
    static const struct ph_sqe blank;
    for (size_t index = 0; index < size / sizeof *entries; index++) {
        if (entries[index].opcode == PH_OP_PROVIDE_BUFFERS && !ring->is_mirrored)
            rings->lasting_refusal = has_provided;
        else if (entries[index].opcode == PH_OP_MSG_RING)
            rings->lasting_refusal = uncountable;
    }
    /* A ring with IORING_SETUP_SQ_REWIND counts no submissions. */
    return !ring->is_mirrored && !ring->values[PH_RING_SUBMITTED] &&
                   !ring->values[PH_RING_COMPLETED] && memcmp(entries, &blank, sizeof blank) != 0
               ? busy
               : NULL;
}

/* Looks at past completions. They follow the cache line that has the queues' masks and sizes. */
static const char *check_completions(struct ph_rings *rings, const struct ph_ring *ring,
                                     const char *queues, size_t size) {
    const uint32_t sq_mask = (uint32_t)ring->values[PH_RING_SQ_MASK];
    const uint32_t cq_mask = (uint32_t)ring->values[PH_RING_CQ_MASK];
    const uint32_t shape[] = {sq_mask, cq_mask, sq_mask + 1, cq_mask + 1};
    const char *found = memmem(queues, MAX_HEADER_SIZE, shape, sizeof shape);
    if (!found)
        return unreadable;
    const size_t start = ph_round_up((size_t)(found - queues) + sizeof shape, HEADER_ALIGNMENT);
    const struct ph_cqe *entries = (const struct ph_cqe *)(queues + start);
    for (size_t index = 0; index <= cq_mask && index < (size - start) / sizeof *entries; index++) {
        const uint32_t flags =
            entries[index].flags & ALL_FLAGS & ~(uint32_t)PH_CQE_SOCKET_NOT_EMPTY;
        if (flags)
            rings->lasting_refusal = flags & PH_CQE_HAS_BUFFER ? has_provided : uncountable;
    }
    return NULL;
}

/* Before Linux 6.10, /proc/self/mem cannot read these mappings. */
static const char *add_mapping(struct ph_rings *rings, const struct ph_ring *ring,
                               const struct ph_mapping *mapping) {
    struct ph_buffer *roots = rings->roots;
    const size_t size = mapping->range.to - mapping->range.from;
    if (!ph_metadata_grow(&roots->mapping, roots->length + size))
        return ph_reason_no_memory;
    char *copy = (char *)roots->mapping.data + roots->length;
    if (!ph_copy_readable(copy, mapping->range))
        return unreadable;
    roots->length += size;
    if (mapping->offset == PH_SQES_OFFSET)
        return check_submissions(rings, ring, (const struct ph_sqe *)copy, size);
    return mapping->offset < PH_SQES_OFFSET && !ring->is_mirrored
               ? check_completions(rings, ring, copy, size)
               : NULL;
}

static const char *check_counts(struct ph_rings *rings, const struct ph_ring *ring) {
    const uint32_t submitted = (uint32_t)ring->values[PH_RING_SUBMITTED];
    const uint32_t completed =
        (uint32_t)(ring->values[PH_RING_COMPLETED] + ring->listed[PH_RING_OVERFLOWS]);
    if ((int32_t)(completed - submitted) > 0)
        rings->lasting_refusal = uncountable;
    return completed == submitted && (uint32_t)ring->values[PH_RING_CONSUMED] == submitted &&
                   !ring->listed[PH_RING_POLLS]
               ? NULL
               : busy;
}

static bool is_io_uring(const struct ph_mapping *mapping) {
    return mapping->kind == PH_MAPPING_RING && !mapping->is_aio;
}

static bool is_mapping_of(const struct ph_ring *ring, const struct ph_mapping *mapping) {
    return is_io_uring(mapping) && mapping->inode == ring->values[PH_RING_INODE];
}

static const char *check_ring(struct ph_rings *rings, struct ph_ring *ring,
                              const ph_mapping_vector *mappings) {
    PH_FOR_EACH_ITEM (mapping, mappings)
        ring->is_mirrored |=
            is_mapping_of(ring, mapping) && mapping->offset == 0 &&
            ph_mirror_is_complete(mapping->range, (uint32_t)ring->values[PH_RING_CONSUMED]);
    const char *reason = ring->is_mirrored ? NULL : check_counts(rings, ring);
    bool has_completions = false;
    PH_FOR_EACH_ITEM (mapping, mappings) {
        if (!is_mapping_of(ring, mapping))
            continue;
        has_completions |= mapping->offset < PH_SQES_OFFSET;
        const char *failure = add_mapping(rings, ring, mapping);
        reason = reason ? reason : failure;
    }
    /* The queues of IORING_SETUP_NO_MMAP are somewhere in the program's own memory. */
    return reason || has_completions || !ring->values[PH_RING_SUBMITTED] ? reason : unreadable;
}

static bool has_descriptor(const struct ph_rings *rings, const struct ph_mapping *mapping) {
    PH_FOR_EACH_ITEM (ring, &rings->all)
        if (is_mapping_of(ring, mapping))
            return true;
    return false;
}

const char *ph_rings_end(struct ph_rings *rings, const ph_mapping_vector *mappings) {
    PH_FOR_EACH_ITEM (mapping, mappings)
        if (is_io_uring(mapping) && !has_descriptor(rings, mapping))
            return "an io_uring has no descriptor, so its state cannot be read";
    const char *reason = NULL;
    bool are_mirrored = true;
    PH_FOR_EACH_ITEM (ring, &rings->all) {
        const char *failure = check_ring(rings, ring, mappings);
        are_mirrored &= ring->is_mirrored;
        reason = reason ? reason : failure;
    }
    return !are_mirrored && rings->lasting_refusal ? rings->lasting_refusal : reason;
}
