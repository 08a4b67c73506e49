#include "lib/heap/binding.h"

#include "lib/heap/heap.h"
#include "lib/os/process/dso.h"
#include "lib/os/process/sanitizer.h"

#include <errno.h>

enum {
    PROBE_SIZE = 32, /* also the alignment that a probe asks for */
    /* A wrapper may add a header to a request, but a larger block is another allocator's pool. */
    LARGEST_PROBE_BLOCK = 2048,
};

/* The parameters of an allocating function. The last two are paired with an aligned delete. */
enum signature { PLAIN, NOTHROW, COUNTED, RESIZING, POSIX, ALIGNED, ALIGNED_NEW, ALIGNED_NOTHROW };

/* Parameters as the Itanium C++ ABI mangles them. */
#define ALIGNMENT "St11align_val_t"
#define TAG "RKSt9nothrow_t"

/* X(identifier, its name in messages, signature, symbol, the symbol that frees its blocks) */
#define FUNCTIONS(X)                                                     \
    X(malloc, "malloc", PLAIN, "malloc", "free")                         \
    X(calloc, "calloc", COUNTED, "calloc", "free")                       \
    X(realloc, "realloc", RESIZING, "realloc", "free")                   \
    X(memalign, "memalign", ALIGNED, "memalign", "free")                 \
    X(aligned_alloc, "aligned_alloc", ALIGNED, "aligned_alloc", "free")  \
    X(posix_memalign, "posix_memalign", POSIX, "posix_memalign", "free") \
    OPERATORS(X, object, "operator new", "_Znwm", "_ZdlPv")              \
    OPERATORS(X, array, "operator new[]", "_Znam", "_ZdaPv")
#define OPERATORS(X, form, name, new, delete)                                        \
    X(form, name, PLAIN, new, delete)                                                \
    X(form##_nothrow, "nothrow " name, NOTHROW, new TAG, delete)                     \
    X(form##_aligned, "aligned " name, ALIGNED_NEW, new ALIGNMENT, delete ALIGNMENT) \
    X(form##_both, "aligned " name, ALIGNED_NOTHROW, new ALIGNMENT TAG, delete ALIGNMENT)

#ifdef PIC

/* Looks the symbol up: RTLD_DEEPBIND or -Bsymbolic would bind a reference to this library. */
#define BOUND(reference, symbol) ph_function_find(PH_ANYWHERE, symbol)

static bool is_dynamic_executable(const struct ph_dso *object, const void *unused) {
    (void)unused;
    for (size_t index = 0; !object->name[0] && index < object->segment_count; index++)
        if (object->segments[index].p_type == PT_INTERP)
            return true;
    return false;
}

/* False after dlmopen, or dlopen in a static program: the library then has a libc to itself. */
static bool sees_programs_symbols(void) {
    struct ph_dso executable;
    return ph_dso_find(PH_EARLIER, is_dynamic_executable, NULL, &executable);
}

#else

/* The static library is part of the program. Weak references bring in no C++ runtime. */
#define DECLARE(identifier, name, signature, symbol, freeing)                  \
    static void allocates_##identifier(void) __attribute__((weakref(symbol))); \
    static void frees_##identifier(void) __attribute__((weakref(freeing)));
FUNCTIONS(DECLARE)
#define BOUND(reference, symbol) ((void *)(reference))

static bool sees_programs_symbols(void) {
    return true;
}

#endif

static void *call(void *function, enum signature signature) {
    static const char tag;
    void *block = NULL;
    switch (signature) {
    case PLAIN:
        return ((void *(*)(size_t))function)(PROBE_SIZE);
    case NOTHROW:
        return ((void *(*)(size_t, const void *))function)(PROBE_SIZE, &tag);
    case COUNTED:
        return ((void *(*)(size_t, size_t))function)(1, PROBE_SIZE);
    case RESIZING:
        return ((void *(*)(void *, size_t))function)(NULL, PROBE_SIZE);
    case POSIX:
        ((int (*)(void **, size_t, size_t))function)(&block, PROBE_SIZE, PROBE_SIZE);
        return block;
    case ALIGNED:
    case ALIGNED_NEW:
        return ((void *(*)(size_t, size_t))function)(PROBE_SIZE, PROBE_SIZE);
    default:
        return ((void *(*)(size_t, size_t, const void *))function)(PROBE_SIZE, PROBE_SIZE, &tag);
    }
}

enum verdict { UNKNOWN, SERVED, UNSERVED };

/* True while this thread is in one of the program's functions, which may call us in turn. */
static PH_THREAD_LOCAL bool is_probing;

static PH_COLD enum verdict probe(void *function, enum signature signature, void *freeing) {
    const int saved_errno = errno;
    is_probing = true;
    void *block = function ? call(function, signature) : NULL;
    size_t usable = 0;
    enum ph_kind kind;
    const bool is_ours = ph_secondary_space_at(block) ||
                         (ph_heap_find(block, &usable, &kind) && usable <= LARGEST_PROBE_BLOCK);
    /* A program that defines malloc but not free would pass its block to our free, which aborts. */
    struct ph_dso self;
    if (block && freeing &&
        (is_ours || ph_is_under_memcheck() ||
         !ph_dso_find(PH_SELF, ph_dso_contains, freeing, &self))) {
        if (signature >= ALIGNED_NEW)
            ((void (*)(void *, size_t))freeing)(block, PROBE_SIZE);
        else
            ((void (*)(void *))freeing)(block);
    }
    is_probing = false;
    errno = saved_errno;
    return !block ? UNKNOWN : is_ours ? SERVED : UNSERVED;
}

/* The results of the probes. Any thread may write them, and all write the same values. */
static _Atomic enum verdict verdict_on_malloc;
static const char *_Atomic unserved;
static atomic_bool has_probed_all;

bool ph_serves_malloc(void) {
    if (verdict_on_malloc == UNKNOWN && !is_probing)
        verdict_on_malloc = sees_programs_symbols() ? probe(BOUND(allocates_malloc, "malloc"),
                                                            PLAIN, BOUND(frees_malloc, "free"))
                                                    : UNSERVED;
    return verdict_on_malloc != UNSERVED;
}

static PH_COLD const char *probe_all(void) {
#define PROBE(identifier, name, signature, symbol, freeing)     \
    if (probe(BOUND(allocates_##identifier, symbol), signature, \
              BOUND(frees_##identifier, freeing)) == UNSERVED)  \
        return name;
    FUNCTIONS(PROBE)
    return NULL;
}

const char *ph_foreign_allocation_function(void) {
    if (PH_LIKELY(has_probed_all) || is_probing)
        return unserved;
    if (!ph_serves_malloc())
        return "malloc";
    /* While malloc fails, operator new would throw. */
    if (verdict_on_malloc == SERVED) {
        unserved = probe_all();
        has_probed_all = true;
    }
    return unserved;
}
