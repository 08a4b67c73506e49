/*
 * Assertions of the library's invariants. They run only where PH_ASSERTIONS is defined as 1: in the
 * tests' own build of the library, and after `configure --enable-assertions`. Every build compiles
 * them, and no type's layout depends on them.
 */
#pragma once

#include "lib/os/core/compiler.h"

#ifndef PH_ASSERTIONS
#define PH_ASSERTIONS 0
#endif

/* Aborts with one line unless the condition holds. The condition must have no side effect. */
#define PH_ASSERT(condition) \
    (PH_ASSERTIONS && !(condition) ? ph_assertion_failed(__FILE__, __LINE__, #condition) : (void)0)

PH_COLD _Noreturn void ph_assertion_failed(const char *file, int line, const char *condition);
