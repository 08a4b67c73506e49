/* The tables in docs/options.md are the tables in the code. A failure prints the right text. */
#include "lib/base/counters.h"
#include "lib/base/options.h"
#include "tests/capture.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MANUAL "docs/options.md"

static void assert_manual_has(const char *rows) {
    int manual = open(MANUAL, O_RDONLY);
    assert_true(manual >= 0);
    if (strstr(capture_close(manual), rows) == NULL) {
        (void)fputs(rows, stderr);
        fail_msg("%s lacks the table above", MANUAL);
    }
}

TEST(the_manual_lists_the_options) {
#define ROW(variable, field, change, forms, fallback, meaning) \
    "| `" #variable "` | " forms " | " fallback " | " #change " | " meaning " |\n"
    assert_manual_has("|---|---|---|---|---|\n" PH_OPTIONS(ROW) "\n");
#undef ROW
}

TEST(the_manual_lists_the_counters) {
#define ROW(group, name, meaning) "| `" #group "." #name "` | " meaning " |\n"
    assert_manual_has("|---|---|\n" PH_COUNTERS(ROW) "\n");
#undef ROW
}

int main(void) {
    const char *sources = getenv("srcdir");
    if (sources != NULL && chdir(sources) != 0)
        return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_manual_lists_the_options),
        cmocka_unit_test(the_manual_lists_the_counters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
