#include "lib/base/table.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

enum { KEYS = 5000 };

/* Key n is the address of model[n], which holds the value or 0. */
static uint64_t model[KEYS];

ISOLATED_TEST(a_table_agrees_with_an_array_as_it_fills_and_empties) {
    static struct ph_table table;
    struct choices choices = {.seed = 1};
    for (size_t step = 1; step < 400000; step++) {
        uint64_t *key = &model[choose(&choices, KEYS)];
        struct ph_row *row = ph_table_find(&table, key);
        assert_int_equal(row ? row->words[0] : 0, *key);
        if (step / 20000 % 2 == 0) {
            *key = ph_table_add(&table, key)->words[0] = step;
        } else if (row) {
            ph_table_remove(&table, row);
            *key = 0;
        }
    }
}
