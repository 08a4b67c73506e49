#include "cli/commands.h"
#include "cli/common/print.h"

#include <stdlib.h>

int main(int count, char **arguments) {
    /* At exit, since --help and --version do not return. */
    if (atexit(finish_printing) != 0)
        return EXIT_FAILURE;
    return dispatch(&phalloc_command, count, arguments);
}
