#include "lib/mark/segments.h"

#include "lib/mark/ranges.h"
#include "lib/os/process/dso.h"

#include <string.h>
#include <sys/auxv.h>

/* From version 2, the loader chains a list for each of dlmopen's namespaces. */
struct namespace {
    struct r_debug debug;
    const struct namespace *next;
};

struct listing {
    const ph_mapping_vector *mappings;
    ph_segment_visitor *visit;
    void *context;
};

static const ph_segment *find_segment(const struct ph_dso *dso, unsigned type) {
    for (size_t index = 0; index < dso->segment_count; index++)
        if (dso->segments[index].p_type == type)
            return &dso->segments[index];
    return NULL;
}

static struct ph_range range_of(const struct ph_dso *dso, const ph_segment *segment) {
    const uintptr_t start = dso->base + segment->p_vaddr;
    return (struct ph_range){start, start + segment->p_memsz};
}

static bool visit_segments(const struct listing *listing, const struct ph_dso *dso) {
    const ph_segment *relro = find_segment(dso, PT_GNU_RELRO);
    const struct ph_range constant = relro ? range_of(dso, relro) : (struct ph_range){0};
    for (size_t index = 0; index < dso->segment_count; index++) {
        const ph_segment *segment = &dso->segments[index];
        struct ph_range range = range_of(dso, segment);
        if (constant.from <= range.from)
            range.from = ph_max(range.from, constant.to);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W && range.from < range.to &&
            !listing->visit(listing->context, dso->name, range))
            return false;
    }
    return true;
}

/* Finds a library's segments from the header at its base. False if it has none there. */
static bool read_header(const ph_mapping_vector *mappings, struct ph_dso *dso) {
    const struct ph_mapping *mapping = ph_mapping_from(mappings, dso->base);
    const ElfW(Ehdr) *header = (const void *)dso->base;
    if (!mapping || mapping->range.from != dso->base || !mapping->readable || mapping->offset ||
        mapping->kind != PH_MAPPING_REGULAR_FILE || memcmp(header, ELFMAG, SELFMAG) != 0 ||
        header->e_phnum * sizeof(ph_segment) >
            ph_excess(mapping->range.to - dso->base, header->e_phoff))
        return false;
    dso->segments = (const void *)(dso->base + header->e_phoff);
    dso->segment_count = header->e_phnum;
    const ph_segment *dynamic = find_segment(dso, PT_DYNAMIC);
    return dynamic && range_of(dso, dynamic).from == (uintptr_t)dso->dynamic;
}

/*
 * Without the header, visits the run of mappings that starts at the dynamic section, up to the
 * next that holds code. A library that is half unloaded has none, and the kernel's has no data.
 */
static bool visit_adjacent_mappings(const struct listing *listing, const struct ph_dso *dso) {
    const struct ph_mapping *mapping;
    for (uintptr_t at = (uintptr_t)dso->dynamic;
         (mapping = ph_mapping_from(listing->mappings, at)) && mapping->range.from <= at &&
         !mapping->executable;
         at = mapping->range.to)
        if (mapping->writable && !listing->visit(listing->context, dso->name, mapping->range))
            return false;
    return true;
}

static bool visit_libraries(const struct listing *listing, const struct link_map *map) {
    for (; map; map = map->l_next) {
        struct ph_dso dso = {.name = map->l_name, .base = map->l_addr, .dynamic = map->l_ld};
        if (!(read_header(listing->mappings, &dso) ? visit_segments(listing, &dso)
                                                   : visit_adjacent_mappings(listing, &dso)))
            return false;
    }
    return true;
}

bool ph_visit_data_segments(const ph_mapping_vector *mappings, ph_segment_visitor *visit,
                            void *context) {
    const struct listing listing = {mappings, visit, context};
    /* Volatile hides from the compiler that the variable is declared without `next`. */
    const struct namespace *volatile first = (const void *)&_r_debug;
    const struct link_map *executable = first->debug.r_map;
    const struct ph_dso dso = {.name = "",
                               .base = executable ? executable->l_addr : 0,
                               .segments = (const void *)getauxval(AT_PHDR),
                               .segment_count = getauxval(AT_PHNUM)};
    bool fits = visit_segments(&listing, &dso) &&
                visit_libraries(&listing, executable ? executable->l_next : NULL);
    for (const struct namespace *each = first; each->debug.r_version >= 2 && (each = each->next);)
        fits &= visit_libraries(&listing, each->debug.r_map);
    return fits;
}
