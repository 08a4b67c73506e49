/*
 * Identity hashes. A block's hash is that of the address at which it was first asked for. So only
 * a block that has moved since then needs an entry in a side table, and a new block needs nothing.
 */
#pragma once

#include "lib/heap/type.h"

/* Returns the hash of the block that an address lies in, or of the address if there is none. */
uint32_t ph_identity_hash(const void *address);

/* Gives a copy the type and hash of its block, in a pause. False if memory has run out. */
bool ph_pass_on_identity(const void *block, const void *copy, size_t shift);
