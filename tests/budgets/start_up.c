/* Usage: start_up [SIZE...]. Allocates a block of each size, frees them and does nothing else. */
#include <stdlib.h>

int main(int count, char **arguments) {
    for (int index = 1; index < count; index++)
        if (!(arguments[index] = malloc(strtoul(arguments[index], NULL, 0))))
            return EXIT_FAILURE;
    for (int index = 1; index < count; index++)
        free(arguments[index]);
}
