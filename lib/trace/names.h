/*
 * Finds the functions that calls are in, from the symbols in their objects' files and in separate
 * debug files. A file is believed only if it has the build id of the object that was loaded.
 *
 * Each file is read once, however many calls it has: want them all, resolve, then ask. This may
 * call malloc, so the caller holds no lock of the heap's. When memory runs out, names are missing.
 */
#pragma once

#include "lib/os/area.h"
#include "lib/trace/stacks.h"

/* It starts zeroed and is never destroyed. Its user serialises access to it. */
struct ph_names {
    struct ph_buffer wanted, text;
    struct ph_area demangler_stack;
    bool stays_mangled;
};

/* At start-up, while there is one thread. */
void ph_names_start(void);

void ph_names_want(struct ph_names *names, const struct ph_call *calls, size_t count);
void ph_names_resolve(struct ph_names *names);

/* NULL if it is unknown. C++ names are demangled if the process started with a C++ runtime. */
const char *ph_names_get(const struct ph_names *names, struct ph_call call);

/* Forgets everything, and gives the memory back. */
void ph_names_clear(struct ph_names *names);
