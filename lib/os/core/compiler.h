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

/*
 * A release store and a relaxed load, of one word. gcc spends an extra instruction on each atomic
 * access, which the fast paths can avoid on x86-64, where every aligned access is such an access.
 */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define PH_STORE_RELEASE(place, value) (__atomic_signal_fence(__ATOMIC_RELEASE), (place) = (value))
#define PH_LOAD_RELAXED(place) (place)
#else
#define PH_LOAD_RELAXED(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define PH_STORE_RELEASE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#endif

/* gcc warns of any C11 fence under ThreadSanitizer, but not of this one. */
#define PH_FULL_FENCE() __sync_synchronize()

enum { PH_CACHE_LINE = 64 };

/* The return address of the current function, or of the one that it is inlined into. */
#define PH_CALLER __builtin_return_address(0)
