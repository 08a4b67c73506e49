#include "tests/gc/barriers/disruptions.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>

void keep_alive(size_t bytes) {
    static void *volatile chains[64];
    for (size_t count = 0; count < bytes / 32; count++) {
        void **node = phalloc_gc_malloc(24);
        CHECK(node);
        *node = chains[count % LENGTH(chains)];
        chains[count % LENGTH(chains)] = node;
    }
}

struct game *start_slow_game(void) {
    keep_alive(4 * MIB);
    return start_game((struct rules){.types = ON(SMALL_BLOCK) | ON(LONG_BLOCK) | ON(MAPPING)}, 1);
}

void play_until_barrier_returns(struct game *game) {
    const intmax_t before = cycles_as_asked();
    for (int cycles = 0; cycles_as_asked() == before; cycles++) {
        CHECK(cycles < 200);
        play_in_steps(game, 1);
    }
}

void disrupt_at_each_step(void (*disrupt)(struct game *game)) {
    struct game *game = start_slow_game();
    finish_cycle();
    /* The first steps are the most unlike each other. */
    for (size_t steps = 0; steps < 300; steps += 1 + steps) {
        const pid_t child = fork();
        if (child == 0) {
            play_in_steps(game, steps % 2);
            begin_cycle();
            for (size_t left = steps; left > 0 && phalloc_gc_work(1); left--)
                make_moves(game, 2);
            disrupt(game);
            exit(EXIT_SUCCESS);
        }
        check_child_succeeds(child);
    }
}

/* 0 if this thread has none that is running. */
static pid_t running_child(void) {
    char text[32] = "";
    const int list = open("/proc/thread-self/children", O_RDONLY);
    OR_SKIP(list >= 0);
    CHECK(read(list, text, sizeof text - 1) >= 0 && close(list) == 0);
    const pid_t child = (pid_t)strtol(text, NULL, 10);
    siginfo_t ended = {0};
    CHECK(!child || waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0);
    return ended.si_pid ? 0 : child;
}

pid_t await_helper(struct game *game) {
    for (;;) {
        begin_cycle();
        const uint64_t cycles = cycles_done();
        do {
            make_moves(game, 1);
            const pid_t helper = running_child();
            if (helper && cycles_done() == cycles)
                return helper;
        } while (phalloc_gc_work(1));
    }
}

void filter_calls(const long *numbers, unsigned action) {
    struct sock_filter rules[64] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short count = 1;
    for (; *numbers >= 0; numbers++) {
        rules[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, (unsigned)*numbers, 0, 1);
        rules[count++] = (struct sock_filter)BPF_STMT(BPF_RET, action);
    }
    rules[count++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    install_filter(rules, count);
}
