/* The only pointer is on a stack, or in a register. */
#include "tests/gc/roots/places.h"

#include <semaphore.h>
#include <signal.h>
#include <ucontext.h>

#define STACK_SIZE (256 * KIB)

static NOINLINE void probe_own_frame(void) {
    void *local = NULL;
    probe_at(&local);
    spot = NULL;
}

static NOINLINE void leave_in_dead_frame(void *block) {
    /* Further down than scrub reaches. */
    char frame[128 * KIB];
    spot = frame;
    hide_at_spot(block);
    spot = NULL;
}

/*
 * Trims stacks as a leak report does. Some probes break the setting's promise, to test the checks.
 */
static void trim_stacks(void) {
    phalloc_gc_settings settings;
    phalloc_gc_get_settings(&settings);
    settings.plain_stacks = 1;
    phalloc_gc_set_settings(&settings);
}

static void *probe_live_and_dead_frames(void *unused) {
    probe_own_frame();
    const struct bait bait = lay_bait(BAIT_SIZE, leave_in_dead_frame);
    CHECK_KEPT(bait);
    trim_stacks();
    /* With dirty-pages, a cycle starts from the roots that the last one found. */
    collect();
    CHECK_RECLAIMED(bait);
    return unused;
}

PROBE(first_stack) {
    probe_live_and_dead_frames(NULL);
}

PROBE(second_stack) {
    join_thread(start_thread(probe_live_and_dead_frames, NULL));
}

static struct bait dead_bait;

static void lay_bait_in_dead_frame(void *unused) {
    (void)unused;
    dead_bait = lay_bait(BAIT_SIZE, leave_in_dead_frame);
}

PROBE(stack_of_a_stopped_thread) {
    run_then_sleep(lay_bait_in_dead_frame, NULL);
    CHECK_KEPT(dead_bait);
    trim_stacks();
    collect();
    CHECK_RECLAIMED(dead_bait);
}

static ucontext_t caller, coroutine;

static void start_coroutine(void *stack, void (*body)(void)) {
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, body, 0);
    CHECK(swapcontext(&caller, &coroutine) == 0);
}

static void offer_frame(void) {
    void *local = NULL;
    spot = &local;
    CHECK(swapcontext(&coroutine, &caller) == 0);
    spot = NULL;
}

PROBE(waiting_coroutine) {
    start_coroutine(malloc(STACK_SIZE), offer_frame);
    probe_at(spot);
    start_coroutine(map(STACK_SIZE, READ_WRITE, MAP_PRIVATE, -1), offer_frame);
    probe_at(spot);
}

static char *abandoned_frames;

/* The cycles run on a block that only the stack pointer refers to. */
static void probe_on_forgotten_stack(void) {
    explicit_bzero(&coroutine, sizeof coroutine);
    explicit_bzero(&caller, sizeof caller);
    explicit_bzero(abandoned_frames - 32 * KIB, 32 * KIB);
    /* Not at `spot`, which would refer to the stack. */
    void *volatile local = allocate_filled(BAIT_SIZE, BAIT_FILL);
    collect();
    CHECK(is_filled(local, BAIT_SIZE, BAIT_FILL));
    _exit(EXIT_SUCCESS);
}

PROBE(running_coroutine) {
    abandoned_frames = __builtin_frame_address(0);
    start_coroutine(malloc(STACK_SIZE), probe_on_forgotten_stack);
    CHECK(false);
}

static void probe_spot(void) {
    probe_at(spot);
}

/* Coroutines that do not come from makecontext leave no sign at the top of their stack. */
static void probe_spot_on_bare_stack(void) {
    char highest[64];
    const uintptr_t end = (uintptr_t)coroutine.uc_stack.ss_sp + STACK_SIZE;
    char *volatile from = highest;
    explicit_bzero(from, end - (uintptr_t)from);
    probe_spot();
    _exit(EXIT_SUCCESS);
}

PROBE(below_a_coroutine_in_the_same_mapping) {
    trim_stacks();
    char *guarded = map(page_size() + 2 * STACK_SIZE, READ_WRITE, MAP_PRIVATE | MAP_STACK, -1);
    CHECK(mprotect(guarded, page_size(), PROT_NONE) == 0);
    char *stacks = guarded + page_size();
    start_coroutine(stacks, offer_frame);
    start_coroutine(stacks + STACK_SIZE, probe_spot_on_bare_stack);
    CHECK(false);
}

static void handle_by_probing(int number) {
    (void)number;
    probe_spot();
}

static void handle_on(void *stack, void (*handler)(int)) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_SIZE}, NULL) == 0);
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
}

/* Each three words of the frame could pass for the start, size and guard size of a stack. */
static void probe_spot_beside_decoys(void) {
    const uintptr_t low = (uintptr_t)spot - KIB, high = (uintptr_t)__builtin_frame_address(0);
    const volatile uintptr_t decoys[][3] = {{0, high, low}, {low, high - low, 0}};
    probe_spot();
    (void)decoys[0][0];
}

static NOINLINE void wait_below(char *array, bool for_signal) {
    void *local = NULL;
    spot = &local;
    if (for_signal)
        handle_on(array, handle_by_probing);
    else
        start_coroutine(array, probe_spot_beside_decoys);
    spot = NULL;
}

static void *run_in_arrays(void *unused) {
    char array[STACK_SIZE];
    wait_below(array, false);
    explicit_bzero(array, sizeof array);
    wait_below(array, true);
    return unused;
}

/* The stack pointer is in the thread's own stack, and yet there are live frames below it. */
PROBE(below_a_stack_within_the_stack) {
    trim_stacks();
    run_in_arrays(NULL);
    join_thread(start_thread(run_in_arrays, NULL));
}

static void *probe_spot_in_thread(void *unused) {
    probe_spot();
    return unused;
}

PROBE(below_a_thread_in_the_same_mapping) {
    trim_stacks();
    char *pages = map(2 * STACK_SIZE, READ_WRITE, MAP_PRIVATE | MAP_STACK, -1);
    spot = pages + STACK_SIZE - sizeof(void *);
    join_thread(start_thread_on(pages + STACK_SIZE, STACK_SIZE, probe_spot_in_thread));
}

static NOINLINE void wait_below_thread(char *array) {
    void *local = NULL;
    spot = &local;
    join_thread(start_thread_on(array, STACK_SIZE, probe_spot_in_thread));
    spot = NULL;
}

PROBE(below_a_thread_within_the_stack) {
    trim_stacks();
    char array[STACK_SIZE];
    wait_below_thread(array);
}

static void handle_by_probing_own_frame(int number) {
    (void)number;
    probe_own_frame();
}

PROBE(on_a_signal_stack) {
    handle_on(malloc(STACK_SIZE), handle_by_probing_own_frame);
    handle_on(map(STACK_SIZE, READ_WRITE, MAP_PRIVATE, -1), handle_by_probing_own_frame);
}

static void hide_as_signal_stack(void *block) {
    const stack_t stack = {block, block ? 0 : SS_DISABLE, STACK_SIZE};
    CHECK(sigaltstack(&stack, NULL) == 0);
}

static struct bait stack_bait;
static sem_t done, go_on;

static void *lend_signal_stack(void *unused) {
    stack_bait = lay_bait(STACK_SIZE, hide_as_signal_stack);
    CHECK(sem_post(&done) == 0 && sem_wait(&go_on) == 0);
    hide_as_signal_stack(NULL);
    CHECK(sem_post(&done) == 0 && sem_wait(&go_on) == 0);
    return unused;
}

PROBE(as_a_signal_stack) {
    stack_bait = lay_bait(STACK_SIZE, hide_as_signal_stack);
    CHECK_KEPT(stack_bait);
    hide_as_signal_stack(NULL);
    CHECK_RECLAIMED(stack_bait);
}

PROBE(as_the_signal_stack_of_another_thread) {
    CHECK(sem_init(&done, 0, 0) == 0 && sem_init(&go_on, 0, 0) == 0);
    start_thread(lend_signal_stack, NULL);
    CHECK(sem_wait(&done) == 0);
    CHECK_KEPT(stack_bait);
    CHECK(sem_post(&go_on) == 0 && sem_wait(&done) == 0);
    CHECK_RECLAIMED(stack_bait);
}

/* Takes the pointer out of `*from`, and spins with it in a vector register until `*stop` is set. */
void hold_in_vector(void **from, const volatile int *stop);
#if defined(__x86_64__)
__asm__(".pushsection .text\nhold_in_vector:\n"
        "movhps (%rdi), %xmm13\nmovq $0, (%rdi)\n"
        "1: pause\ncmpl $0, (%rsi)\nje 1b\npxor %xmm13, %xmm13\nret\n.popsection");
#else
__asm__(".pushsection .text\nhold_in_vector:\n"
        "ld1 {v29.d}[1], [x0]\nstr xzr, [x0]\n"
        "1: ldr w2, [x1]\ncbz w2, 1b\nmovi v29.16b, 0\nret\n.popsection");
#endif

static void *volatile handed_over;
static volatile int stop_holding;
static pthread_t holder;

static void *hold(void *unused) {
    CHECK(sem_wait(&go_on) == 0);
    hold_in_vector((void **)&handed_over, &stop_holding);
    return unused;
}

static void hide_in_vector(void *block) {
    handed_over = block;
    CHECK(sem_post(&go_on) == 0);
    while (handed_over)
        usleep(100);
}

static void end_holder(void) {
    stop_holding = 1;
    join_thread(holder);
}

PROBE(vector_register) {
    /* First, since a new thread starts with a copy of its parent's registers. */
    CHECK(sem_init(&go_on, 0, 0) == 0);
    holder = start_thread(hold, NULL);
    probe(hide_in_vector, end_holder);
}

static void *outlive_first_thread(void *first) {
    static void *global;
    join_first_thread(*(pthread_t *)first);
    probe_at(&global);
    _exit(EXIT_SUCCESS);
}

PROBE(after_the_first_thread_has_ended) {
    static pthread_t first;
    first = pthread_self();
    start_thread(outlive_first_thread, &first);
    pthread_exit(NULL);
}
