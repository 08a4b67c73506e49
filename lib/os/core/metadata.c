#include "lib/os/core/metadata.h"

#include "lib/os/core/memory.h"
#include "policies/arithmetic.h"

#include <string.h>

struct ph_lock ph_metadata_lock = PH_LOCK_INIT(PH_RANK_METADATA);
struct ph_metadata_mapping *ph_metadata_mappings;

static PH_THREAD_LOCAL bool is_held;

static void lock(void) {
    if (!is_held)
        ph_lock(&ph_metadata_lock);
}

static void unlock(void) {
    if (!is_held)
        ph_unlock(&ph_metadata_lock);
}

void ph_metadata_hold_lock(void) {
    PH_ASSERT(!is_held);
    lock();
    is_held = true;
}

void ph_metadata_release_lock(void) {
    is_held = false;
    unlock();
}

bool ph_metadata_grow(struct ph_metadata_mapping *mapping, size_t size) {
    if (size <= mapping->size)
        return true;
    if (size > PTRDIFF_MAX)
        return false;
    size = ph_round_up(ph_max(size, mapping->size + mapping->size / 2), ph_page_size());

    lock();
    void *data = mapping->data ? ph_enlarge(mapping->data, mapping->size, size) : ph_map(size);
    if (data) {
        mapping->data = data;
        mapping->size = size;
    }
    if (!mapping->listed) {
        mapping->listed = true;
        mapping->next = ph_metadata_mappings;
        ph_metadata_mappings = mapping;
    }
    unlock();
    return data;
}

void ph_metadata_unmap(struct ph_metadata_mapping *mapping) {
    lock();
    if (mapping->data)
        ph_unmap(mapping->data, mapping->size);
    mapping->data = NULL;
    mapping->size = 0;
    unlock();
}

bool ph_buffer_append(struct ph_buffer *buffer, const void *bytes, size_t size) {
    if (size == 0)
        return true;
    if (!ph_metadata_grow(&buffer->mapping, buffer->length + size))
        return false;
    memcpy((char *)buffer->mapping.data + buffer->length, bytes, size);
    buffer->length += size;
    return true;
}
