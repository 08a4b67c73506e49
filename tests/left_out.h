/* The cases that tests/systems/left_out.txt leaves out on this system. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* $LEFT_OUT has a space before and after each name of a case or of its source file. */
static inline bool is_left_out(const char *name) {
    const char *list = getenv("LEFT_OUT");
    char word[256];
    (void)snprintf(word, sizeof word, " %s ", name);
    return list && strstr(list, word);
}
