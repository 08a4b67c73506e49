/*
 * Finds the functions that calls are in, from the symbols in their objects' files and in separate
 * debug files. A file is believed only if it has the build id of the object that was loaded.
 *
 * Each file is read once, however many calls it has: want them all, resolve, then ask. This may
 * call malloc, so the caller holds no lock of the heap's. When memory runs out, names are missing.
 */
#pragma once

#include "lib/os/core/metadata.h"
#include "lib/unwind/stacks.h"

/* It starts zeroed and is never destroyed. Its user serialises access to it. */
struct ph_symbolizer {
    struct ph_buffer wanted, text;
    struct ph_metadata_mapping demangler_stack;
    bool skips_demangling;
};

/* At start-up, while there is one thread. */
void ph_symbolizer_start(void);

void ph_symbolizer_add(struct ph_symbolizer *names, const struct ph_call_site *calls, size_t count);
void ph_symbolizer_resolve(struct ph_symbolizer *names);

/* NULL if it is unknown. C++ names are demangled if the process started with a C++ runtime. */
const char *ph_symbolizer_name(const struct ph_symbolizer *names, struct ph_call_site call);

/* Forgets everything, and gives the memory back. */
void ph_symbolizer_clear(struct ph_symbolizer *names);
