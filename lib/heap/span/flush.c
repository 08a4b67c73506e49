#include "lib/heap/span/flush.h"

#include "lib/heap/span/remote_free.h"
#include "lib/heap/span/span_lists.h"

#include <string.h>

/* The blocks that one word of a span's bitmap describes. */
struct word {
    ph_slice first;
    size_t index;
    uintptr_t start;
    size_t bytes;
};

/* Consecutive entries of a flush that fall in one word. */
struct group {
    uint64_t bits;
    size_t count;
};

/* Whether each of two or more blocks lies `stride` bytes, modulo 2^64, after the one before. */
PH_INLINE bool is_sequence(void *const *blocks, size_t count, size_t stride) {
    const uintptr_t first = (uintptr_t)blocks[0];
    if ((uintptr_t)blocks[count - 1] != first + (count - 1) * stride)
        return false;
    ph_address_pair expected = {first, first + stride};
    ph_address_pair wrong = {0};
#pragma GCC unroll 4
    for (size_t index = 0; index + 2 <= count; index += 2, expected += 2 * stride) {
        ph_address_pair pair;
        memcpy(&pair, blocks + index, sizeof pair);
        wrong |= pair ^ expected;
    }
    return !(wrong[0] | wrong[1]);
}

/* Groups blocks that were freed in address order, up or down, without a division for each. */
PH_INLINE struct group gather_sequence(const struct ph_class *size_class, struct word word,
                                       size_t index, void *const *blocks, size_t count) {
    const size_t stride = (uintptr_t)blocks[1] - (uintptr_t)blocks[0];
    const bool upwards = stride == size_class->size;
    const size_t room = upwards ? ph_class_block_at(size_class, word.bytes) - index : index + 1;
    const size_t length = ph_min(room, count);
    if (length < 2 || (!upwards && -stride != size_class->size) ||
        !is_sequence(blocks, length, stride))
        return (struct group){0};
    return (struct group){ph_bits_below(length) << (upwards ? index : index + 1 - length), length};
}

PH_INLINE uint64_t bit_of(const struct ph_class *size_class, size_t offset) {
    return ph_bit(ph_class_block_at(size_class, offset));
}

/* Groups the first block and as many of the next as share its word. */
PH_INLINE struct group gather(const struct ph_class *size_class, struct word word,
                              void *const *blocks, size_t count) {
    struct group group = {bit_of(size_class, (uintptr_t)blocks[0] - word.start), 1};
    if (count == 1 || (uintptr_t)blocks[1] - word.start >= word.bytes)
        return group;
    const struct group sequence =
        gather_sequence(size_class, word, ph_lowest_bit(group.bits), blocks, count);
    if (sequence.count)
        return sequence;

    for (; group.count < count; group.count++) {
        const size_t offset = (uintptr_t)blocks[group.count] - word.start;
        if (offset >= word.bytes)
            break;
        const uint64_t bit = bit_of(size_class, offset);
        if (PH_UNLIKELY(group.bits & bit))
            ph_abort_not_live(blocks[group.count]);
        group.bits |= bit;
    }
    return group;
}

PH_INLINE struct word word_of(const struct ph_space *space, const struct ph_class *size_class,
                              size_t tag, const void *block) {
    /* A live block keeps its span alive, so a changed tag shows an earlier free. */
    const ph_slice slice = ph_slice_of(space, block);
    if (PH_UNLIKELY(ph_tags(space)[slice] != tag))
        ph_abort_not_live(block);
    const ph_slice first = size_class->span_slices == 1 ? slice : ph_run_first(space, slice);
    const uintptr_t start = (uintptr_t)ph_slice_address(space, first);
    const size_t index = ph_class_block_at(size_class, (uintptr_t)block - start) / PH_WORD_BITS;
    const size_t whole = (size_t)size_class->size * PH_WORD_BITS;
    return (struct word){first, index, start + index * whole,
                         ph_min(whole, ph_slice_bytes(size_class->span_slices) - index * whole)};
}

/* For fewer blocks, the branches of grouping cost more than the stores that it saves. */
enum { MIN_SEQUENCE = 8 };

/* Frees blocks a word at a time, until two groups in a row are short. Returns how many are left. */
static PH_NOINLINE size_t flush_groups(struct ph_arena *arena, size_t class_index,
                                       void *const *blocks, size_t left) {
    struct ph_space *space = arena->space;
    const struct ph_class size_class = ph_classes[class_index];
    const size_t tag = ph_span_tag(arena, class_index);
    for (int short_groups = 0; left && short_groups < 2;) {
        const struct word word = word_of(space, &size_class, tag, *blocks);
        const struct group group = gather(&size_class, word, blocks, left);
        blocks += group.count;
        left -= group.count;

        struct ph_run_info *span = ph_run_info(space, word.first);
        if (tag != class_index && (span->size_class != class_index || span->kind != arena->kind))
            ph_abort_not_live(blocks[-1]);
        if (PH_LIKELY(atomic_load_explicit(&span->owner, memory_order_relaxed) == arena)) {
            ph_span_free_bits(space, span, word.first, word.index, group.bits, group.count);
            ph_span_note_frees(arena, span);
            short_groups = group.count < MIN_SEQUENCE ? short_groups + 1 : 0;
        } else {
            ph_remote_free(space, word.first, &ph_classes[class_index], word.index, group.bits);
            arena->remote_frees += group.count;
        }
    }
    return left;
}

/* Guesses from two addresses whether the next blocks were freed in address order, up or down. */
PH_INLINE bool may_start_sequence(void *const *blocks, size_t count, size_t size) {
    if (count < MIN_SEQUENCE)
        return false;
    const size_t length = (MIN_SEQUENCE - 1) * size;
    const size_t distance = (uintptr_t)blocks[MIN_SEQUENCE - 1] - (uintptr_t)blocks[0];
    return distance == length || distance == -length;
}

/* Frees a block of the arena's own, with only predictable branches. False for any other block. */
PH_INLINE bool flush_own(struct ph_arena *arena, const struct ph_space *space, size_t class_index,
                         struct ph_class size_class, const void *block) {
    const ph_slice slice = ph_slice_of(space, block);
    const ph_slice first = size_class.span_slices == 1 ? slice : ph_run_first(space, slice);
    const size_t offset = (size_t)((const char *)block - ph_slice_address(space, first));
    const size_t index = ph_class_block_at(&size_class, offset);
    struct ph_run_info *span = ph_run_info(space, first);
    if (PH_UNLIKELY(atomic_load_explicit(&span->owner, memory_order_relaxed) != arena ||
                    span->size_class != class_index || slice - first >= size_class.span_slices))
        return false;
    ph_span_free_bits(space, span, first, index / PH_WORD_BITS, ph_bit(index), 1);
    ph_span_note_frees(arena, span);
    return true;
}

void ph_flush_blocks(struct ph_arena *arena, size_t class_index, void *const *blocks,
                     size_t count) {
    ph_assert_held(&arena->lock);
    struct ph_space *space = arena->space;
    const struct ph_class size_class = ph_classes[class_index];
    for (void *const *end = blocks + count; blocks != end;) {
        const size_t left = (size_t)(end - blocks);
        if (PH_LIKELY(!may_start_sequence(blocks, left, size_class.size) &&
                      flush_own(arena, space, class_index, size_class, *blocks)))
            blocks++;
        else
            blocks = end - flush_groups(arena, class_index, blocks, left);
    }
    ph_arena_add_to_total(arena, &space->small_bytes, &arena->unpublished_small,
                          -(count * size_class.size));
}

/* The span can change owner during the wait for the lock. */
struct ph_arena *ph_lock_owner(const struct ph_space *space, const void *block) {
    for (const struct ph_run_info *span = ph_span_at(space, block);;) {
        struct ph_arena *owner = atomic_load(&span->owner);
        if (!owner)
            ph_abort_not_live(block);
        ph_lock(&owner->lock);
        if (atomic_load(&span->owner) == owner)
            return owner;
        ph_unlock(&owner->lock);
    }
}

size_t ph_span_free_garbage(struct ph_space *space, ph_slice first, const uint64_t *words) {
    struct ph_run_info *span = ph_run_info(space, first);
    struct ph_arena *owner = ph_lock_owner(space, ph_slice_address(space, first));
    const size_t used_before = span->used;
    for (size_t word = 0, count = ph_span_words(span); word < count; word++)
        ph_span_sweep_word(space, span, word, words[word]);
    const size_t bytes = (used_before - span->used) * ph_span_class(span)->size;
    ph_add(&space->small_bytes, -bytes);
    ph_span_note_frees(owner, span);
    /* Garbage says nothing of which thread or class will need the memory next. */
    ph_arena_free_empty_runs(owner, 0);
    ph_unlock(&owner->lock);
    return bytes;
}
