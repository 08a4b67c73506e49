/*
 * Keeps the tree that an unmodified library has parsed, and uses it in later runs.
 *
 *     cc settings.c $(pkg-config --cflags --libs phalloc libcjson) -o settings
 *     ./settings settings.heap port '{"port": 8080}'     parses, keeps, and prints 8080
 *     ./settings settings.heap port                      prints 8080 without parsing
 */
#include <cjson/cJSON.h>
#include <errno.h>
#include <phalloc.h>
#include <stdio.h>
#include <stdlib.h>

static int fail(const char *reason) {
    (void)fprintf(stderr, "settings: %s\n", reason);
    return 1;
}

int main(int count, char **arguments) {
    if (count < 3)
        return fail("usage: settings FILE KEY [JSON]");
    phalloc_heap *heap = phalloc_open(arguments[1], NULL);
    if (!heap)
        return fail(phalloc_last_error());

    cJSON *tree = phalloc_root_get(heap, "tree");
    if (!tree && errno != ENOENT)
        return fail(phalloc_last_error());
    if (count > 3) {
        cJSON_Delete(tree); /* free takes a block of any heap */
        if (phalloc_route(heap, NULL) != 0)
            return fail(phalloc_last_error());
        tree = cJSON_Parse(arguments[3]);
        phalloc_route(NULL, NULL);
        if (!tree)
            return fail("that is not JSON");
    }

    char *value = cJSON_PrintUnformatted(cJSON_GetObjectItem(tree, arguments[2]));
    puts(value ? value : "not set");
    free(value);

    if (phalloc_root_set(heap, "tree", tree) != 0 || phalloc_close(heap) != 0)
        return fail(phalloc_last_error());
    return 0;
}
