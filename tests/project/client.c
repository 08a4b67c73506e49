/* A user's program, as C or C++. It calls only malloc, so nothing else draws the library in. */
#include <errno.h>
#include <phalloc.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    if (errno != 0)
        return EXIT_FAILURE;
    void *volatile block = malloc((size_t)64 << 20);
#ifdef __cplusplus
    printf("%s %d\n", phalloc_version(), phalloc_owns(block));
#else
    puts(block == NULL ? "refused" : "allocated");
#endif
    free(block);
    return EXIT_SUCCESS;
}
