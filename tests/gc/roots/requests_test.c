/* The table of requests in flight, against a model. */
#include "lib/os/kernel_roots/requests.h"
#include "tests/heap/support/isolate.h"

#include <string.h>

enum { KEYS = 300, ADDRESSES = 8, STEPS = 100000, STEPS_PER_CHECK = 500, WORDS_PER_SLOT = 4 };

static struct model {
    unsigned requests;
    bool has_address[ADDRESSES];
} models[KEYS];

static uint64_t address_of(size_t key, size_t index) {
    return (UINT64_C(1) << 40) + key * ADDRESSES + index;
}

/* Reads the table as the marker does. */
static void compare(const struct ph_requests *table) {
    bool is_seen[KEYS * ADDRESSES] = {0};
    const uint64_t *words = (const uint64_t *)table->slots;
    for (size_t index = 0; index < table->capacity * WORDS_PER_SLOT; index++)
        if (words[index] >= address_of(0, 0))
            is_seen[words[index] - address_of(0, 0)] = true;
    for (size_t key = 0; key < KEYS; key++)
        REQUIRE(memcmp(&is_seen[key * ADDRESSES], models[key].has_address, ADDRESSES) == 0);
}

ISOLATED_TEST(addresses_stay_until_the_last_request_of_their_user_data_completes) {
    struct ph_requests table = {0};
    unsigned seed = 1;
    for (size_t step = 0; step < STEPS; step++) {
        const size_t key = (size_t)rand_r(&seed) % KEYS, index = (size_t)rand_r(&seed) % ADDRESSES;
        struct model *model = &models[key];
        if (rand_r(&seed) % 100 < 45) {
            REQUIRE(ph_requests_add(&table, key));
            REQUIRE(ph_requests_add_address(&table, key, address_of(key, index)));
            model->requests++;
            model->has_address[index] = true;
        } else {
            ph_requests_complete(&table, key);
            if (model->requests && !--model->requests)
                *model = (struct model){0};
        }
        if (step % STEPS_PER_CHECK == 0)
            compare(&table);
    }
    ph_requests_clear(&table);
}
