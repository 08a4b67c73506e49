/* Restarts and stack switches on processors that the tests simulate: FRED and shadow stacks. */
#include "lib/api/phalloc.h"
#include "lib/leaks/unreachable.h"
#include "lib/os/stop/seize.h"
#include "tests/gc/threads/support.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <ucontext.h>

enum { LONG_MILLISECONDS = 900000 };

static int set, ends[2];
static struct epoll_event event;
static long outcome;

static const struct worker *start_waiter(void (*wait)(void)) {
    set = epoll_create1(0);
    REQUIRE(pipe(ends) == 0 &&
            epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){.events = EPOLLIN}) == 0);
    const struct worker *waiter = start_sleeper(wait);
    for (int round = 0; round < 3; round++) {
        pause_world(NULL);
        await_sleep(waiter);
    }
    return waiter;
}

static void require_event(const struct worker *waiter) {
    REQUIRE(write(ends[1], "x", 1) == 1);
    join_worker(waiter);
    assert_int_equal(outcome, 1);
}

static void wait_in_libc(void) {
    outcome = epoll_wait(set, &event, 1, LONG_MILLISECONDS);
}

/* With FRED, rcx and r11 have whatever the program left in them. */

static bool has_fred;

bool __real_ph_registers_get(int thread, struct ph_registers *registers);
bool __wrap_ph_registers_get(int thread, struct ph_registers *registers);

#if defined(__x86_64__)
static void need_x86_64(void) {}

static void forget_saved_registers(struct ph_registers *registers) {
    registers->general.rcx = registers->general.r11 = 0;
}

static void forget_in_handler(int signal, siginfo_t *information, void *context) {
    (void)signal, (void)information;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_RCX] = registers[REG_R11] = 0;
}

/* The outcome has the timeout's register and the carry flag added, as they are after the call. */
static void wait_inline(void) {
    register long timeout __asm__("r10") = LONG_MILLISECONDS;
    long result = SYS_epoll_wait;
    __asm__ volatile("stc; syscall; adc %1, %0"
                     : "+a"(result), "+r"(timeout)
                     : "D"(set), "S"(&event), "d"(1)
                     : "rcx", "r11", "memory");
    outcome = result;
}
#else
static void need_x86_64(void) {
    skip_test("the processor is not x86-64");
}

static void forget_saved_registers(struct ph_registers *registers) {
    (void)registers;
}

static void forget_in_handler(int signal, siginfo_t *information, void *context) {
    (void)signal, (void)information, (void)context;
}

static void wait_inline(void) {}
#endif

bool __wrap_ph_registers_get(int thread, struct ph_registers *registers) {
    const bool has_read = __real_ph_registers_get(thread, registers);
    if (has_fred)
        forget_saved_registers(registers);
    return has_read;
}

ISOLATED_TEST(a_call_is_restarted_though_rcx_lacks_its_address) {
    need_x86_64();
    has_fred = true;
    require_event(start_waiter(wait_in_libc));
}

/* The handler returns to the trampoline, just after its system call. */
ISOLATED_TEST(a_shortened_call_keeps_the_registers_and_flags_though_r11_lacks_them) {
    need_x86_64();
    const struct sigaction action = {.sa_sigaction = forget_in_handler, .sa_flags = SA_SIGINFO};
    REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0);
    const struct worker *waiter = start_waiter(wait_inline);
    REQUIRE(tgkill(getpid(), waiter->id, SIGUSR1) == 0);
    join_worker(waiter);
    assert_int_equal(outcome, -EINTR + LONG_MILLISECONDS + 1);
}

/* A shadow stack is memory that cannot be written, and a register set that ends with its pointer.
 */

static const uintptr_t *shadow_pointer;

long __real_ph_register_transfer(unsigned request, int thread, unsigned which, void *bytes,
                                 size_t size);
long __wrap_ph_register_transfer(unsigned request, int thread, unsigned which, void *bytes,
                                 size_t size);

long __wrap_ph_register_transfer(unsigned request, int thread, unsigned which, void *bytes,
                                 size_t size) {
    enum { X86_SHADOW_STACK = 0x204, ARM_SHADOW_STACK = 0x410 };
    if (!shadow_pointer || (which != X86_SHADOW_STACK && which != ARM_SHADOW_STACK))
        return __real_ph_register_transfer(request, thread, which, bytes, size);
    uintptr_t *words = bytes, *last = words + size / sizeof *words - 1;
    if (request == PTRACE_SETREGSET) {
        shadow_pointer = (const uintptr_t *)*last;
    } else {
        words[0] = 1;
        *last = (uintptr_t)shadow_pointer;
    }
    return (long)size;
}

static uintptr_t trampoline_returns_to;

static void note_return_address(void) {
    const struct ph_seized_thread *waiter = ph_pause_tracer.threads.items;
    REQUIRE(waiter->restart.from.from_trampoline);
    trampoline_returns_to = waiter->restart.frame.return_address;
}

ISOLATED_TEST(the_trampoline_has_one_entry_on_the_shadow_stack) {
    SKIP_UNLESS(!ph_has_shadow_stack(), "there is a real shadow stack");
    const uintptr_t *stack = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(stack != MAP_FAILED);
    shadow_pointer = stack + 8;
    const struct worker *waiter = start_waiter(wait_in_libc);
    pause_world(note_return_address);
    assert_ptr_equal(shadow_pointer, stack + 7);
    assert_int_equal(*shadow_pointer, trampoline_returns_to);
    require_event(waiter);
}

/* Under shadow stacks, each call of makecontext leaves a mapping behind. */

static int contexts;

void __real_makecontext(ucontext_t *context, void (*run)(void), int count, ...);
void __wrap_makecontext(ucontext_t *context, void (*run)(void), int count, ...);

void __wrap_makecontext(ucontext_t *context, void (*run)(void), int count, ...) {
    contexts++;
    __real_makecontext(context, run, count);
}

static void ignore_leak(const void *block, bool direct) {
    (void)block, (void)direct;
}

ISOLATED_TEST(cycles_and_searches_for_leaks_make_one_context_at_most) {
    start_worker(sleep_for_ever);
    for (int round = 0; round < 3; round++) {
        assert_int_equal(phalloc_gc_collect(), 0);
        assert_null(ph_find_unreachable(ignore_leak));
    }
    assert_in_range(contexts, 0, 1);
}
