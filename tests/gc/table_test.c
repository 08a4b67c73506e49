#include "lib/base/table.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

enum { KEYS = 5000 };

/* Key n is the address of model[n], which holds the value or NULL. */
static void *model[KEYS];
static size_t visits;

static bool keep_some(const struct ph_row *row, void *choices) {
    void **entry = row->key;
    assert_ptr_equal(row->value, *entry);
    visits++;
    if (one_in(choices, 3))
        *entry = NULL;
    return *entry;
}

ISOLATED_TEST(a_table_agrees_with_an_array_as_it_grows_and_shrinks) {
    static struct ph_table table;
    struct choices choices = {.seed = 1};
    for (size_t step = 1; step < 400000; step++) {
        void **key = &model[choose(&choices, KEYS)];
        struct ph_row *row = ph_table_find(&table, key);
        assert_ptr_equal(row ? row->value : NULL, *key);
        if (step / 20000 % 2 == 0) {
            *key = ph_table_add(&table, key)->value = (void *)step;
        } else if (row) {
            ph_table_remove(&table, row);
            *key = NULL;
        }
        if (one_in(&choices, 2000)) {
            const size_t count = table.count;
            visits = 0;
            ph_table_filter(&table, keep_some, &choices);
            assert_int_equal(visits, count);
        }
    }
}
