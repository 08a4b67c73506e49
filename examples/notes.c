/*
 * A list that outlives its program, built with plain pointers.
 *
 *     cc notes.c $(pkg-config --cflags --libs phalloc) -o notes
 *     ./notes notes.heap "buy milk"     adds a note, and lists them all
 */
#include <errno.h>
#include <phalloc.h>
#include <stdio.h>
#include <string.h>

struct note {
    struct note *older;
    char text[];
};

static int fail(void) {
    (void)fprintf(stderr, "notes: %s\n", phalloc_last_error());
    return 1;
}

int main(int count, char **arguments) {
    if (count < 2) {
        (void)fputs("usage: notes FILE [NOTE...]\n", stderr);
        return 2;
    }
    phalloc_heap *heap = phalloc_open(arguments[1], NULL);
    if (!heap)
        return fail();

    struct note *newest = phalloc_root_get(heap, "notes");
    if (!newest && errno != ENOENT)
        return fail(); /* The root could not be read, and a new list would replace it. */
    for (int index = 2; index < count; index++) {
        const size_t size = strlen(arguments[index]) + 1;
        struct note *note = phalloc_heap_malloc(heap, sizeof *note + size);
        if (!note)
            return fail(); /* Without a commit, the file keeps none of this run's notes. */
        note->older = newest;
        memcpy(note->text, arguments[index], size);
        newest = note;
    }
    for (const struct note *note = newest; note; note = note->older)
        puts(note->text);

    return phalloc_root_set(heap, "notes", newest) == 0 && phalloc_close(heap) == 0 ? 0 : fail();
}
