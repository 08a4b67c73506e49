#include "lib/os/kernel_roots/requests.h"

#include "lib/os/core/memory.h"
#include "policies/arithmetic.h"

/* The table is hashed on the first two fields, with linear probing, and is at most half full. */
struct ph_request_slot {
    uint64_t user_data;
    uint64_t address;  /* 0 in the slot that counts the requests */
    uint64_t next;     /* a list of this user_data's addresses starts at that slot */
    uint64_t requests; /* 0 in an empty slot, and 1 in that of an address */
};

/* 64 MiB, for half a million requests with a buffer each. */
enum { MAX_CAPACITY = 1 << 21 };

static size_t home_of(const struct ph_requests *table, uint64_t user_data, uint64_t address) {
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    return (user_data * golden_ratio ^ address) * golden_ratio >> (64 - ph_log2(table->capacity));
}

/* Returns the pair's slot, or the empty one where it would go. */
static struct ph_request_slot *find(const struct ph_requests *table, uint64_t user_data,
                                    uint64_t address) {
    for (size_t index = home_of(table, user_data, address);; index++) {
        struct ph_request_slot *slot = &table->slots[index & (table->capacity - 1)];
        if (!slot->requests || (slot->user_data == user_data && slot->address == address))
            return slot;
    }
}

void ph_requests_clear(struct ph_requests *table) {
    if (table->slots)
        ph_unmap(table->slots, table->capacity * sizeof *table->slots);
    *table = (struct ph_requests){0};
}

static bool make_room(struct ph_requests *table) {
    if (table->count < table->capacity / 2)
        return true;
    const size_t capacity = ph_max(2 * table->capacity, ph_page_size() / sizeof *table->slots);
    const struct ph_requests larger = {
        capacity <= MAX_CAPACITY ? ph_map(capacity * sizeof *table->slots) : NULL, capacity,
        table->count};
    if (!larger.slots)
        return false;
    for (size_t index = 0; index < table->capacity; index++) {
        const struct ph_request_slot *slot = &table->slots[index];
        if (slot->requests)
            *find(&larger, slot->user_data, slot->address) = *slot;
    }
    ph_requests_clear(table);
    *table = larger;
    return true;
}

bool ph_requests_add(struct ph_requests *table, uint64_t user_data) {
    if (!make_room(table))
        return false;
    struct ph_request_slot *slot = find(table, user_data, 0);
    slot->user_data = user_data;
    table->count += !slot->requests++;
    return true;
}

bool ph_requests_add_address(struct ph_requests *table, uint64_t user_data, uint64_t address) {
    if (!address)
        return true;
    if (!make_room(table))
        return false;
    struct ph_request_slot *slot = find(table, user_data, address);
    if (slot->requests)
        return true;
    struct ph_request_slot *first = find(table, user_data, 0);
    *slot = (struct ph_request_slot){user_data, address, first->next, 1};
    first->next = address;
    table->count++;
    return true;
}

/* Moves later slots back into the hole, so that no search ends early. */
static void erase(struct ph_requests *table, struct ph_request_slot *hole) {
    const size_t mask = table->capacity - 1;
    for (size_t distance = 1;; distance++) {
        const size_t index = ((size_t)(hole - table->slots) + distance) & mask;
        struct ph_request_slot *slot = &table->slots[index];
        if (!slot->requests)
            break;
        if (((index - home_of(table, slot->user_data, slot->address)) & mask) >= distance) {
            *hole = *slot;
            hole = slot;
            distance = 0;
        }
    }
    *hole = (struct ph_request_slot){0};
    table->count--;
}

void ph_requests_complete(struct ph_requests *table, uint64_t user_data) {
    struct ph_request_slot *slot = table->count ? find(table, user_data, 0) : NULL;
    if (!slot || !slot->requests || --slot->requests)
        return;
    for (;;) {
        const uint64_t next = slot->next;
        erase(table, slot);
        if (!next)
            return;
        slot = find(table, user_data, next);
    }
}
