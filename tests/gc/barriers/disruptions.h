/* For probes that disrupt a barrier, and see the collector do without it and lose nothing. */
#pragma once

#include "tests/gc/barriers/game.h"

#include <linux/seccomp.h>
#include <sys/syscall.h>

/* A game on blocks and mappings, beside enough other live data that marking takes a while. */
struct game *start_slow_game(void);
/* In small blocks that are full of pointers. */
void keep_alive(size_t bytes);

/* Plays until the barrier that was asked for has been used again. */
void play_until_barrier_returns(struct game *game);

/* Each time in a child, in which a cycle has come some steps further than in the last. */
void disrupt_at_each_step(void (*disrupt)(struct game *game));

/* Returns while a cycle is marking, with the id of its marker process. */
pid_t await_helper(struct game *game);

/* A seccomp filter that takes this action on some calls. The list ends with -1. */
void filter_calls(const long *numbers, unsigned action);
