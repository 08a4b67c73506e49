/*
 * The parts of a profile may come in any order, so each string, mapping and location is written
 * when it is first needed. A location, and its function, have the number of their site.
 */
#include "lib/observe/pprof.h"

#include "lib/base/options.h"
#include "lib/observe/gzip.h"
#include "lib/os/core/clock.h"
#include "lib/os/core/memory.h"
#include "lib/unwind/symbolizer.h"
#include "policies/heap/sampling.h"

#include <errno.h>
#include <string.h>

enum { LONGEST_NUMBER = 10 };

/* Holds any message but the profile. The longest is a sample, whose sites have 32 bits. */
struct message {
    size_t length;
    uint8_t bytes[PH_MAX_FRAMES * (1 + LONGEST_NUMBER / 2) + 8 * (1 + LONGEST_NUMBER)];
};

/* The profile being written. It is too large for the stack of a thread that is inside malloc. */
static struct {
    struct ph_gzip gzip;
    ph_stack_tallies tallies;
    PH_VECTOR(const void *) modules; /* by their mappings' numbers, less one */
    PH_VECTOR(bool) wanted; /* for each site, whether its location is still to be written */
    struct ph_symbolizer names;
    struct ph_call_site calls[PH_MAX_FRAMES];
    uint64_t string_count;
} state;

/* Encoding. */

static void add_raw(struct message *message, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        message->bytes[message->length++] = (uint8_t)(number | 0x80);
    message->bytes[message->length++] = (uint8_t)number;
}

static void add_number(struct message *message, unsigned field, uint64_t number) {
    add_raw(message, field << PH_WIRE_BITS | PH_WIRE_NUMBER);
    add_raw(message, number);
}

static void add_length(struct message *message, unsigned field, size_t length) {
    add_raw(message, field << PH_WIRE_BITS | PH_WIRE_BYTES);
    add_raw(message, length);
}

static void write_bytes(unsigned field, const void *bytes, size_t length) {
    struct message head = {0};
    add_length(&head, field, length);
    ph_gzip_write(&state.gzip, head.bytes, head.length);
    ph_gzip_write(&state.gzip, bytes, length);
}

static void write_message(unsigned field, const struct message *message) {
    write_bytes(field, message->bytes, message->length);
}

/* Adds a string to the string table, and returns its index there. */
static uint64_t write_string(const char *text) {
    write_bytes(PH_PROFILE_STRING, text, strlen(text));
    return state.string_count++;
}

/* The parts. */

static void write_type(unsigned field, const char *name, const char *unit) {
    struct message type = {0};
    add_number(&type, PH_TYPE_NAME, write_string(name));
    add_number(&type, PH_TYPE_UNIT, write_string(unit));
    write_message(field, &type);
}

/* The first four types are those of Go's heap profiles, which pprof has flags for. */
static void write_heading(void) {
    write_string("");
    write_type(PH_PROFILE_SAMPLE_TYPE, "alloc_objects", "count");
    write_type(PH_PROFILE_SAMPLE_TYPE, "alloc_space", "bytes");
    write_type(PH_PROFILE_SAMPLE_TYPE, "inuse_objects", "count");
    write_type(PH_PROFILE_SAMPLE_TYPE, "inuse_space", "bytes");
    write_type(PH_PROFILE_SAMPLE_TYPE, "peak_objects", "count");
    write_type(PH_PROFILE_SAMPLE_TYPE, "peak_space", "bytes");
    write_type(PH_PROFILE_PERIOD_TYPE, "space", "bytes");

    struct message rest = {0};
    add_number(&rest, PH_PROFILE_PERIOD, ph_options.sample);
    add_number(&rest, PH_PROFILE_TIME, ph_read_clock(CLOCK_REALTIME));
    add_number(&rest, PH_PROFILE_DEFAULT_TYPE, write_string("inuse_space"));
    ph_gzip_write(&state.gzip, rest.bytes, rest.length);
}

static uint64_t write_build_id(const struct ph_build_id *id) {
    char text[2 * sizeof id->bytes + 1] = {0};
    for (size_t index = 0; index < 2 * (size_t)id->length; index++)
        text[index] = "0123456789abcdef"[id->bytes[index / 2] >> (index % 2 ? 0 : 4) & 0xf];
    return write_string(text);
}

/* Writes a module's mapping if that is new. Returns the mapping's number, or 0 for none. */
static uint64_t write_mapping(const struct ph_module *module) {
    const size_t count = ph_vector_count(&state.modules);
    for (size_t index = 0; index < count; index++)
        if (state.modules.items[index] == module)
            return index + 1;
    if (!module || !ph_vector_push(&state.modules, module))
        return 0;

    struct message mapping = {0};
    add_number(&mapping, PH_MAPPING_ID, count + 1);
    add_number(&mapping, PH_MAPPING_START, ph_round_down(module->code.from, ph_page_size()));
    add_number(&mapping, PH_MAPPING_END, ph_round_up(module->code.to, ph_page_size()));
    add_number(&mapping, PH_MAPPING_OFFSET, ph_round_down(module->code_offset, ph_page_size()));
    add_number(&mapping, PH_MAPPING_FILE, write_string(module->path));
    add_number(&mapping, PH_MAPPING_BUILD_ID, write_build_id(&module->build_id));
    add_number(&mapping, PH_MAPPING_HAS_FUNCTIONS, true);
    write_message(PH_PROFILE_MAPPING, &mapping);
    return count + 1;
}

/* pprof demangles a name that is the same as its symbol. */
static void write_function(ph_stack_id site, const char *symbol) {
    const uint64_t name = write_string(symbol);
    struct message function = {0};
    add_number(&function, PH_FUNCTION_ID, site);
    add_number(&function, PH_FUNCTION_NAME, name);
    add_number(&function, PH_FUNCTION_SYMBOL, name);
    write_message(PH_PROFILE_FUNCTION, &function);
}

static void write_location(struct ph_call_site call) {
    struct message location = {0};
    add_number(&location, PH_LOCATION_ID, call.site);
    add_number(&location, PH_LOCATION_MAPPING, write_mapping(call.module));
    add_number(&location, PH_LOCATION_ADDRESS, call.address);
    const char *symbol = ph_symbolizer_name(&state.names, call);
    if (symbol) {
        write_function(call.site, symbol);
        struct message line = {0};
        add_number(&line, PH_LINE_FUNCTION, call.site);
        add_length(&location, PH_LOCATION_LINE, line.length);
        add_number(&location, PH_LINE_FUNCTION, call.site);
    }
    write_message(PH_PROFILE_LOCATION, &location);
}

static void add_amount(struct message *sample, struct ph_weighted_total amount) {
    add_number(sample, PH_SAMPLE_VALUES, (amount.weight + PH_WEIGHT_ONE / 2) / PH_WEIGHT_ONE);
    add_number(sample, PH_SAMPLE_VALUES, amount.bytes);
}

static void write_sample(const struct ph_stack_tally *tally, size_t depth) {
    struct message sample = {0};
    for (size_t index = 0; index < depth; index++) {
        const struct ph_call_site call = state.calls[index];
        if (state.wanted.items[call.site])
            write_location(call);
        state.wanted.items[call.site] = false;
        add_number(&sample, PH_SAMPLE_LOCATIONS, call.site);
    }
    add_amount(&sample, tally->allocated);
    add_amount(&sample, tally->live);
    add_amount(&sample, tally->at_peak);
    write_message(PH_PROFILE_SAMPLE, &sample);
}

static void want_locations(const struct ph_stack_tally *tally, size_t depth) {
    (void)tally;
    for (size_t index = 0; index < depth; index++) {
        bool *is_wanted = &state.wanted.items[state.calls[index].site];
        if (!*is_wanted)
            ph_symbolizer_add(&state.names, &state.calls[index], 1);
        *is_wanted = true;
    }
}

/* Calls `visit` on each stack that has allocated, with the stack's frames in state.calls. */
static void visit_stacks(void (*visit)(const struct ph_stack_tally *tally, size_t depth)) {
    const struct ph_stack_tally *tallies = state.tallies.items;
    for (ph_stack_id stack = 0; stack < ph_vector_count(&state.tallies); stack++)
        if (tallies[stack].allocated.weight != 0)
            visit(&tallies[stack], ph_stack_calls(stack, state.calls));
}

static void clear(void) {
    ph_symbolizer_clear(&state.names);
    ph_vector_free(&state.tallies);
    ph_vector_free(&state.modules);
    ph_vector_free(&state.wanted);
    state.string_count = 0;
}

int ph_pprof_write(int descriptor) {
    clear();
    /* A site has a lower number than any stack that it is part of. */
    if (!ph_tally_copy_stacks(&state.tallies) ||
        !ph_vector_reserve(&state.wanted, ph_vector_count(&state.tallies)))
        return ENOMEM;
    /* The demangler keeps its blocks on a stack that the collector does not search. */
    state.names.skips_demangling = true;
    visit_stacks(want_locations);
    ph_symbolizer_resolve(&state.names);

    ph_gzip_begin(&state.gzip, descriptor);
    write_heading();
    /* pprof takes the first mapping for the program, even if no stack passes through that. */
    write_mapping(ph_module_of_program());
    visit_stacks(write_sample);
    clear();
    return ph_gzip_end(&state.gzip);
}
