#include "tests/heap/support/model.h"

#include "tests/heap/support/calls.h"

#include <errno.h>
#include <string.h>

enum {
    FILLED_END_BYTES = 256,
    DENSE_STRIDE = 4096,
    SPARSE_STRIDE = 16 << 20,
    MAX_BLOCKS = 20000,
    MAX_BURST = 2048,
    /* No call has a reason to set errno to this. */
    UNTOUCHED_ERRNO = EDOM,
};

static size_t next_offset(const struct block *block, size_t offset) {
    const size_t next = offset + sizeof(uint64_t);
    const size_t tail = ph_excess(block->usable, FILLED_END_BYTES);
    if (next < FILLED_END_BYTES || next >= tail)
        return next;
    return ph_min(ph_round_up(next, block->stride), tail);
}

/* The pattern is never zero, so that memory which should have been zeroed shows it. */
static uint64_t word_at(const struct block *block, size_t offset) {
    return (block->key + offset) | UINT64_C(0x0101010101010101) << 7;
}

static void verify(const struct block *block, size_t size) {
    for (size_t offset = 0; offset < size; offset = next_offset(block, offset)) {
        const uint64_t word = word_at(block, offset);
        if (size - offset >= sizeof word)
            REQUIRE(*(const uint64_t *)(block->address + offset) == word);
        else
            REQUIRE(memcmp(block->address + offset, &word, size - offset) == 0);
    }
}

static struct block fill(struct model *model, char *address, size_t size) {
    const uint64_t key = scramble(++model->keys + (uintptr_t)address);
    const bool sparse = size > 8 * PH_MIB || (size > PH_SLICE_SIZE && ph_log2(size) % 3 == 0);
    const struct block block = {address, ph_heap_usable_size(address),
                                sparse ? SPARSE_STRIDE : DENSE_STRIDE, key};
    REQUIRE(ph_heap_contains(address) && (uintptr_t)address % PH_MIN_ALIGNMENT == 0);
    REQUIRE(block.usable >= ph_max(size, 1));
    for (size_t offset = 0; offset < block.usable; offset = next_offset(&block, offset))
        *(uint64_t *)(address + offset) = word_at(&block, offset);
    return block;
}

static void add(struct model *model, struct block block) {
    if (model->count == model->capacity) {
        model->capacity = 2 * model->capacity + 64;
        model->blocks = reallocarray(model->blocks, model->capacity, sizeof block);
        REQUIRE(model->blocks);
    }
    model->blocks[model->count++] = block;
    model->bytes += block.usable;
}

static size_t refusals(void) {
    return atomic_load_explicit(&kernel.refusals, memory_order_relaxed);
}

static bool note_failure(struct model *model, size_t refusals_before) {
    REQUIRE(errno == ENOMEM);
    REQUIRE(refusals() != refusals_before || ph_options.limit != PH_OPTION_UNSET);
    model->failures++;
    return false;
}

bool model_allocate(struct model *model, size_t size, size_t alignment, bool zeroed) {
    const size_t refusals_before = refusals();
    errno = UNTOUCHED_ERRNO;
    char *address = zeroed      ? ph_heap_allocate_zeroed(size)
                    : alignment ? ph_heap_allocate_aligned(size, alignment)
                                : try_allocate(size);
    if (!address)
        return note_failure(model, refusals_before);
    REQUIRE(!zeroed || reads_as_zero(address, size));
    REQUIRE(!alignment || (uintptr_t)address % alignment == 0);
    add(model, fill(model, address, size));
    return true;
}

bool model_resize(struct model *model, size_t index, size_t size) {
    struct block *block = &model->blocks[index];
    const size_t refusals_before = refusals();
    errno = UNTOUCHED_ERRNO;
    char *address = ph_heap_reallocate(block->address, size);
    if (!address) {
        REQUIRE(size > block->usable && ph_heap_usable_size(block->address) == block->usable);
        verify(block, block->usable);
        return note_failure(model, refusals_before);
    }
    block->address = address;
    verify(block, ph_min(block->usable, size));
    model->bytes -= block->usable;
    *block = fill(model, address, size);
    model->bytes += block->usable;
    return true;
}

void model_free(struct model *model, size_t from, size_t to, ptrdiff_t step) {
    for (size_t done = 0; done < to - from; done += (size_t)labs(step)) {
        struct block *block = &model->blocks[step > 0 ? from + done : to - 1 - done];
        verify(block, block->usable);
        errno = UNTOUCHED_ERRNO;
        release(block->address);
        REQUIRE(errno == UNTOUCHED_ERRNO);
        model->bytes -= block->usable;
        block->address = NULL;
    }
    size_t kept = from;
    for (size_t index = from; index < to; index++)
        if (model->blocks[index].address)
            model->blocks[kept++] = model->blocks[index];
    if (to < model->count)
        memmove(model->blocks + kept, model->blocks + to,
                (model->count - to) * sizeof *model->blocks);
    model->count -= to - kept;
}

void model_give(struct model *model, struct model *receiver, size_t count) {
    const size_t kept = ph_excess(model->count, count);
    for (size_t index = kept; index < model->count; index++) {
        add(receiver, model->blocks[index]);
        model->bytes -= model->blocks[index].usable;
    }
    model->count = kept;
}

/* Every order of size is as likely as the next, and boundaries are likelier than the rest. */
static size_t choose_size(struct model *model, size_t largest) {
    struct choices *choices = &model->choices;
    const size_t bound = (size_t)1 << choose(choices, ph_log2(largest) + 1);
    if (one_in(choices, 4))
        return bound / 8 * (4 + choose(choices, 5)) + choose(choices, 3) - (bound >= 8);
    return choose(choices, bound + 1);
}

static size_t choose_request(struct model *model) {
    if (model->favours_large)
        return choose(&model->choices, ph_min(model->largest, model->budget / 4));
    const bool any = one_in(&model->choices, 8);
    return choose_size(model, any ? model->largest : ph_min(model->largest, 2 * PH_MIB));
}

static bool is_full(const struct model *model) {
    return model->bytes > model->budget || model->count > MAX_BLOCKS;
}

static void allocate_one(struct model *model) {
    const size_t size = choose_request(model);
    const size_t kind = choose(&model->choices, 4);
    const size_t alignment = kind == 3 ? (size_t)1 << choose(&model->choices, 24) : 0;
    model_allocate(model, size, alignment, kind == 2);
}

static void allocate_burst(struct model *model) {
    const size_t size = choose_size(model, PH_CLASS_MAX_SIZE);
    const bool zeroed = one_in(&model->choices, 4);
    size_t left = ph_min(choose_size(model, MAX_BURST), model->budget / 4 / (size + 1));
    while (left-- && !is_full(model) && model_allocate(model, size, 0, zeroed))
        continue;
}

static void resize_one(struct model *model) {
    struct choices *choices = &model->choices;
    const size_t among = one_in(choices, 2) ? ph_min(model->count, 4) : model->count;
    const size_t index = model->count - 1 - choose(choices, among);
    const size_t usable = model->blocks[index].usable;
    const size_t size = one_in(choices, 3)   ? choose_request(model)
                        : one_in(choices, 2) ? usable + choose_size(model, usable)
                                             : ph_excess(usable, choose_size(model, usable));
    model_resize(model, index, ph_clamp(size, 1, model->largest));
}

static void free_some(struct model *model, size_t most) {
    static const ptrdiff_t steps[] = {1, -1, 1, 2, -3};
    const size_t count = ph_min(1 + choose(&model->choices, most), model->count);
    const size_t from = one_in(&model->choices, 2)
                            ? model->count - count
                            : choose(&model->choices, model->count - count + 1);
    model_free(model, from, from + count, steps[choose(&model->choices, COUNT(steps))]);
}

void model_step(struct model *model) {
    const size_t kind = choose(&model->choices, 32);
    if (is_full(model))
        free_some(model, model->count);
    else if (kind < (model->favours_large ? 15 : 12) || model->count == 0)
        allocate_one(model);
    else if (kind < 16)
        allocate_burst(model);
    else if (kind < 22)
        resize_one(model);
    else
        free_some(model, kind < 31 ? 2 : MAX_BURST / 2);
}

void model_check(const struct model *model) {
    for (size_t index = 0; index < model->count; index++)
        verify(&model->blocks[index], model->blocks[index].usable);
    const struct live_blocks live = check_heap();
    REQUIRE(live.count == model->count);

    struct live_block *held = new_array(model->count, sizeof *held);
    for (size_t index = 0; index < model->count; index++)
        held[index] =
            (struct live_block){model->blocks[index].address, model->blocks[index].usable};
    qsort(held, model->count, sizeof *held, by_address);
    size_t large_blocks = 0, large_bytes = 0;
    for (size_t index = 0; index < model->count; index++) {
        const struct live_block block = held[index];
        REQUIRE(block.address == live.blocks[index].address);
        REQUIRE(block.size == live.blocks[index].size);
        REQUIRE(index + 1 == model->count || block.address + block.size <= held[index + 1].address);
        if (ph_tag_at(space, block.address) == PH_TAG_LARGE) {
            large_blocks++;
            large_bytes += block.size;
        }
    }
    free(held);

    const struct ph_counters counters = count_heap();
    REQUIRE(counters.allocated_blocks == model->count && counters.allocated_bytes == model->bytes);
    REQUIRE(counters.large_blocks == large_blocks && counters.large_bytes == large_bytes);
    REQUIRE(counters.allocated_bytes + counters.cached_bytes + counters.retained_bytes <=
            counters.resident_bytes);
    REQUIRE(counters.resident_bytes <= counters.mapped_bytes);
}

void model_finish(struct model *model) {
    model_check(model);
    model_free(model, 0, model->count, 1);
    model_check(model);
    free(model->blocks);
    model->blocks = NULL;
    model->capacity = 0;

    ph_heap_trim(0);
    check_heap();
    const struct ph_counters counters = count_heap();
    REQUIRE(counters.spans <= counters.cached_blocks);
    REQUIRE(counters.cached_blocks || counters.resident_bytes == 0);
}
