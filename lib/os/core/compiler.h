/* What the library asks of the compiler beyond C11. */
#pragma once

#define PH_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define PH_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define PH_INLINE static inline __attribute__((always_inline))
#define PH_NOINLINE __attribute__((noinline))
#define PH_COLD __attribute__((cold, noinline))

#define PH_EXPORT __attribute__((visibility("default")))
/* On an extern variable: reach it directly, not through the global offset table. */
#define PH_HIDDEN __attribute__((visibility("hidden")))
/* Any other TLS model may call malloc on first use. */
#define PH_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* Makes the compiler forget what it knows of a variable, at no cost. */
#define PH_HIDE_FROM_COMPILER(variable) __asm__("" : "+r"(variable))

enum { PH_CACHE_LINE = 64 };

/* The return address of the current function, or of the one that it is inlined into. */
#define PH_CALLER __builtin_return_address(0)
