/* Reads a heap profile, whether phalloc wrote it or pprof has since merged it with others. */
#include "cli/report/report.h"
#include "lib/observe/pprof.h"
#include "lib/unwind/cursor.h"

#include <inttypes.h>

/* The wire format. */

struct field {
    uint64_t key, number;
    struct ph_cursor bytes;
};

/* Steps to the next field with this key. A profile's fields are all numbers or bytes. */
static bool next_field(struct ph_cursor *message, unsigned key, struct field *field) {
    while (message->left > 0) {
        const uint64_t tag = ph_take_leb128(message, false);
        const uint64_t kind = tag % (1 << PH_WIRE_BITS);
        *field = (struct field){.key = tag >> PH_WIRE_BITS};
        const uint8_t *start = message->next;
        const size_t left = message->left;
        field->number = ph_take_leb128(message, false);
        /* A number is also a packed list of one. */
        field->bytes = kind == PH_WIRE_NUMBER
                           ? (struct ph_cursor){start, left - message->left, false}
                           : ph_take(message, kind == PH_WIRE_BYTES ? field->number : UINT64_MAX);
        if (field->key == key && !message->failed)
            return true;
    }
    return false;
}

#define FOR_EACH_FIELD(field, message, key) \
    for (struct ph_cursor field##_rest = (message); next_field(&field##_rest, key, &(field));)

static uint64_t number_in(struct ph_cursor message, unsigned key) {
    struct field field;
    return next_field(&message, key, &field) ? field.number : 0;
}

/* The parts that have ids. An id is its message's first field, or a string's position. */

struct part {
    uint64_t id;
    struct ph_cursor bytes;
    size_t first_name, name_count; /* of a location; several if calls were inlined */
};

struct parts {
    struct part *all;
    size_t count;
};

static int compare_parts(const void *left, const void *right) {
    const struct part *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static struct parts gather(struct ph_cursor whole, unsigned key) {
    struct parts parts = {0};
    struct field field;
    FOR_EACH_FIELD (field, whole, key) {
        const uint64_t id =
            key == PH_PROFILE_STRING ? parts.count : number_in(field.bytes, PH_LOCATION_ID);
        *PUSH(parts.all, parts.count) = (struct part){.id = id, .bytes = field.bytes};
    }
    if (parts.count > 0)
        qsort(parts.all, parts.count, sizeof *parts.all, compare_parts);
    return parts;
}

/* Returns the part with this id, or an empty one. */
static struct part find(struct parts parts, uint64_t id) {
    const struct part *part = parts.count > 0
                                  ? bsearch(&(struct part){.id = id}, parts.all, parts.count,
                                            sizeof *parts.all, compare_parts)
                                  : NULL;
    return part ? *part : (struct part){0};
}

enum { MAX_TYPES = 16 };

struct type {
    bool is_known, is_bytes;
    enum measure measure;
};

struct reader {
    struct profile *profile;
    struct parts strings, mappings, functions, locations;
    struct type types[MAX_TYPES];
};

/* Returns the string that a field names, for the caller to free. */
static char *string_in(const struct reader *reader, struct ph_cursor message, unsigned key) {
    const struct ph_cursor bytes = find(reader->strings, number_in(message, key)).bytes;
    return need(strndup(bytes.next ? (const char *)bytes.next : "", bytes.left));
}

/* Returns a name such as "libc.so.6+0x1f00", where the number is an offset in the file. */
static char *name_by_address(const struct reader *reader, struct ph_cursor location) {
    const struct ph_cursor mapping =
        find(reader->mappings, number_in(location, PH_LOCATION_MAPPING)).bytes;
    char *path = string_in(reader, mapping, PH_MAPPING_FILE);
    char *name =
        text_of("%s%s0x%" PRIx64, basename(path), *path ? "+" : "",
                number_in(location, PH_LOCATION_ADDRESS) - number_in(mapping, PH_MAPPING_START) +
                    number_in(mapping, PH_MAPPING_OFFSET));
    free(path);
    return name;
}

static void name_location(const struct reader *reader, struct part *location) {
    struct profile *profile = reader->profile;
    location->first_name = profile->name_count;
    struct field line;
    FOR_EACH_FIELD (line, location->bytes, PH_LOCATION_LINE) {
        const struct part function =
            find(reader->functions, number_in(line.bytes, PH_LINE_FUNCTION));
        *PUSH(profile->names, profile->name_count) =
            string_in(reader, function.bytes, PH_FUNCTION_NAME);
    }
    if (profile->name_count == location->first_name)
        *PUSH(profile->names, profile->name_count) = name_by_address(reader, location->bytes);
    location->name_count = profile->name_count - location->first_name;
}

/* Reads the sample types. Returns false if none belongs to a heap profile. */
static bool read_types(struct reader *reader, struct ph_cursor whole) {
    static const char *const names[MEASURE_COUNT][2] = {
        [AT_PEAK] = {"peak_objects", "peak_space"},
        [IN_USE] = {"inuse_objects", "inuse_space"},
        [EVER] = {"alloc_objects", "alloc_space"},
    };
    bool has_any = false;
    struct field type;
    for (size_t index = 0; index < MAX_TYPES && next_field(&whole, PH_PROFILE_SAMPLE_TYPE, &type);
         index++) {
        char *name = string_in(reader, type.bytes, PH_TYPE_NAME);
        for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
            const bool is_bytes = strcmp(name, names[measure][1]) == 0;
            if (is_bytes || strcmp(name, names[measure][0]) == 0)
                reader->types[index] = (struct type){true, is_bytes, measure};
        }
        has_any |= reader->types[index].is_known;
        free(name);
    }
    return has_any;
}

static void read_sample(const struct reader *reader, struct ph_cursor sample, struct stack *stack) {
    struct field field;
    FOR_EACH_FIELD (field, sample, PH_SAMPLE_LOCATIONS) {
        while (field.bytes.left > 0) {
            const struct part location =
                find(reader->locations, ph_take_leb128(&field.bytes, false));
            for (size_t index = 0; index < location.name_count && stack->depth < MAX_FRAMES;
                 index++)
                *PUSH(stack->frames, stack->depth) =
                    reader->profile->names[location.first_name + index];
        }
    }
    const struct type *type = reader->types;
    FOR_EACH_FIELD (field, sample, PH_SAMPLE_VALUES) {
        for (; field.bytes.left > 0 && type < reader->types + MAX_TYPES; type++) {
            const double value = (double)(int64_t)ph_take_leb128(&field.bytes, false);
            if (type->is_known)
                (type->is_bytes ? stack->bytes : stack->blocks)[type->measure] = value;
        }
    }
}

bool profile_read(struct profile *profile, const void *bytes, size_t size) {
    const struct ph_cursor whole = {bytes, size, false};
    struct reader reader = {
        .profile = profile,
        .strings = gather(whole, PH_PROFILE_STRING),
        .mappings = gather(whole, PH_PROFILE_MAPPING),
        .functions = gather(whole, PH_PROFILE_FUNCTION),
        .locations = gather(whole, PH_PROFILE_LOCATION),
    };
    const bool is_of_a_heap = read_types(&reader, whole);
    profile->period = number_in(whole, PH_PROFILE_PERIOD);
    for (size_t index = 0; index < reader.locations.count; index++)
        name_location(&reader, &reader.locations.all[index]);
    struct ph_cursor rest = whole;
    for (struct field sample; next_field(&rest, PH_PROFILE_SAMPLE, &sample);)
        read_sample(&reader, sample.bytes, PUSH(profile->stacks, profile->count));

    free(reader.strings.all);
    free(reader.mappings.all);
    free(reader.functions.all);
    free(reader.locations.all);
    return is_of_a_heap && !rest.failed;
}

void profile_free(struct profile *profile) {
    for (size_t index = 0; index < profile->count; index++)
        free(profile->stacks[index].frames);
    for (size_t index = 0; index < profile->name_count; index++)
        free(profile->names[index]);
    free(profile->stacks);
    free(profile->names);
}
