#include "tests/persist/support/heaps.h"

void succeeds(long result) {
    if (result < 0) {
        (void)fprintf(stderr, "%s\n", phalloc_last_error());
        abort();
    }
}

static void *present(void *result) {
    succeeds(result ? 0 : -1);
    return result;
}

phalloc_heap *open_with(const char *path, phalloc_open_options options) {
    return present(phalloc_open(path, &options));
}

void *allocate(phalloc_heap *heap, size_t size) {
    return present(phalloc_heap_malloc(heap, size));
}

void *root(phalloc_heap *heap, const char *name) {
    return present(phalloc_root_get(heap, name));
}

phalloc_heap_statistics statistics_of(phalloc_heap *heap) {
    phalloc_heap_statistics statistics;
    succeeds(phalloc_heap_get_statistics(heap, &statistics));
    return statistics;
}

void assert_failed(bool failed, int error, const char *words) {
    if (!failed || errno != error || !strstr(phalloc_last_error(), words)) {
        (void)fprintf(stderr, "expected '%s' and %s, got %s: '%s' and %s\n", words, strerror(error),
                      failed ? "failure" : "success", phalloc_last_error(), strerror(errno));
        abort();
    }
}

/* Nothing in it looks like an address. */
static uint64_t word_for(uint64_t seed, size_t index) {
    return ((seed << 32) + index + 1) * UINT64_C(0x9e3779b97f4a7c15) & UINT64_C(0x7f7f7f7f7f7f7f7f);
}

void *paint(void *block, size_t size, uint64_t seed) {
    for (size_t index = 0; index < size / sizeof(uint64_t); index++)
        ((uint64_t *)block)[index] = word_for(seed, index);
    return block;
}

bool is_painted(const void *block, size_t size, uint64_t seed) {
    for (size_t index = 0; index < size / sizeof(uint64_t); index++)
        if (((const uint64_t *)block)[index] != word_for(seed, index))
            return false;
    return true;
}

void put(phalloc_heap *heap, const char *name, size_t size, uint64_t seed) {
    void *block = phalloc_root_get(heap, name);
    succeeds(phalloc_root_set(heap, name, paint(block ? block : allocate(heap, size), size, seed)));
}

bool holds(phalloc_heap *heap, const char *name, size_t size, uint64_t seed) {
    return is_painted(root(heap, name), size, seed);
}

size_t anonymous_bytes(void) {
    char text[4096] = {0};
    const int status = open("/proc/self/status", O_RDONLY);
    REQUIRE(read(status, text, sizeof text - 1) > 0 && close(status) == 0);
    SKIP_UNLESS(strstr(text, "RssAnon:"), "the system does not count anonymous memory");
    return strtoul(strstr(text, "RssAnon:") + strlen("RssAnon:"), NULL, 10) * PH_KIB;
}
