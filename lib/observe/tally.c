#include "lib/observe/tally.h"

#include "lib/base/table.h"
#include "lib/heap/sample.h"

#include <errno.h>
#include <string.h>

/* What a row of the table holds. */
struct sample {
    uint64_t weight;
    size_t request;
    ph_stack_id stack;
    uint32_t size_class;
};
_Static_assert(sizeof(struct sample) == sizeof((struct ph_row *)0)->words, "it fills a row");

static struct ph_table samples;
static ph_stack_tallies stacks;
static struct ph_class_tally classes[PH_CLASS_END];
static uint64_t live_bytes, peak_bytes, peak_count;

/* Returns a stack's tally. A stack unchanged since the last peak still has what it had then. */
static struct ph_stack_tally *up_to_date(ph_stack_id stack) {
    struct ph_stack_tally *tally = &stacks.items[stack];
    if (tally->peak_number != peak_count) {
        tally->peak_number = peak_count;
        tally->at_peak = tally->live;
    }
    return tally;
}

static struct ph_weighted_total amount_of(struct sample sample) {
    return (struct ph_weighted_total){sample.weight, ph_weighted(sample.weight, sample.request)};
}

static void add(struct ph_weighted_total *total, struct ph_weighted_total change) {
    total->weight += change.weight;
    total->bytes += change.bytes;
}

/* `change` may be negative, modulo 2^64. */
static void change_live(struct sample sample, struct ph_weighted_total change) {
    add(&up_to_date(sample.stack)->live, change);
    add(&classes[sample.size_class].live, change);
    live_bytes += change.bytes;
    if (live_bytes > peak_bytes) {
        peak_bytes = live_bytes;
        peak_count++;
    }
}

static struct sample sample_in(const struct ph_row *row) {
    struct sample sample;
    memcpy(&sample, row->words, sizeof sample);
    return sample;
}

static uint32_t class_of(const void *block) {
    const struct ph_space *space = &ph_primary_space;
    if (ph_tag_at(space, block) == PH_TAG_LARGE)
        return 0;
    return ph_span_at(space, block)->size_class;
}

/* Adds a sample to the table and the tallies. The sample is lost if memory has run out. */
static void record(void *block, struct sample sample) {
    const size_t count = ph_max(ph_vector_count(&stacks), sample.stack + (size_t)1);
    struct ph_row *row = ph_vector_reserve(&stacks, count) ? ph_table_add(&samples, block) : NULL;
    if (!row)
        return;
    ph_vector_set_count(&stacks, count);
    memcpy(row->words, &sample, sizeof sample);
    const struct ph_weighted_total amount = amount_of(sample);
    add(&up_to_date(sample.stack)->allocated, amount);
    classes[sample.size_class].allocated_bytes += amount.bytes;
    change_live(sample, amount);
}

uint64_t ph_tally_add(void *block, size_t request, uint64_t weight, const void *caller) {
    const int saved_errno = errno;
    const struct sample sample = {weight, request, ph_stack_sample(caller), class_of(block)};
    ph_lock(&ph_samples_lock);
    record(block, sample);
    const uint64_t result = live_bytes;
    ph_unlock(&ph_samples_lock);
    errno = saved_errno;
    return result;
}

void ph_tally_resize(const void *block, size_t request) {
    ph_lock(&ph_samples_lock);
    struct ph_row *row = ph_table_find(&samples, block);
    if (row) {
        struct sample sample = sample_in(row);
        const uint64_t before = amount_of(sample).bytes;
        sample.request = request;
        memcpy(row->words, &sample, sizeof sample);
        change_live(sample, (struct ph_weighted_total){.bytes = amount_of(sample).bytes - before});
    }
    ph_unlock(&ph_samples_lock);
}

void ph_tally_remove(const void *block) {
    ph_lock(&ph_samples_lock);
    struct ph_row *row = ph_table_find(&samples, block);
    if (row) {
        const struct sample sample = sample_in(row);
        const struct ph_weighted_total amount = amount_of(sample);
        ph_table_remove(&samples, row);
        classes[sample.size_class].freed_bytes += amount.bytes;
        change_live(sample, (struct ph_weighted_total){-amount.weight, -amount.bytes});
    }
    ph_unlock(&ph_samples_lock);
}

bool ph_tally_copy_stacks(ph_stack_tallies *copy) {
    ph_lock(&ph_samples_lock);
    for (ph_stack_id stack = 0; stack < ph_vector_count(&stacks); stack++)
        up_to_date(stack);
    ph_vector_clear(copy);
    const bool has_copied = ph_vector_append(copy, stacks.items, ph_vector_count(&stacks));
    ph_unlock(&ph_samples_lock);
    return has_copied;
}

void ph_tally_copy_classes(struct ph_class_tally copy[PH_CLASS_END]) {
    ph_lock(&ph_samples_lock);
    memcpy(copy, classes, sizeof classes);
    ph_unlock(&ph_samples_lock);
}
