/* A primary whose commits are random changes to bare pages, and the streams that it sends. */
#pragma once

#include "lib/persist/replicate/receive.h"
#include "tests/heap/support/choices.h"

enum { COMMITS = 4 };

struct history {
    /* The contents after each commit, by a hash of the test's own. Those of commit 0 are empty. */
    uint64_t contents[COMMITS + 1];
    /* Files in memory: each commit whole, and as an increment from the one before; and its sums. */
    int whole[COMMITS + 1], increment[COMMITS + 1], sums[COMMITS + 1];
};

/* Commits about `pages` changes at a time to a file at `path`, which it then removes. */
struct history make_history(const char *path, uint64_t seed, size_t pages);

/* Reads and checks every page of a file's latest commit. An absent file is as an empty heap. */
uint64_t contents_of(const char *path);

/* Receives all of a file in memory. Returns 0 or the code of the error. */
int receive_from(int stream, const char *path, bool forces);
