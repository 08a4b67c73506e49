// Turns phalloc's failures into exceptions.

#pragma once

#include <phalloc.h>
#include <stdexcept>

inline void check(int result) {
    if (result != 0)
        throw std::runtime_error(phalloc_last_error());
}

template <typename Type> Type *checked(Type *result) {
    check(result == nullptr ? -1 : 0);
    return result;
}
