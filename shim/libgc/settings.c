/* Start-up, the environment, and the settings that become phalloc's. */
#include "lib/base/text.h"
#include "policies/arithmetic.h"
#include "shim/libgc/internal.h"

#include <stdlib.h>
#include <string.h>

enum { VERSION_FOLLOWED = 8 << 16 | 2 << 8 | 2 };

/* bdwgc's default, and the growth at which phalloc's heap is then about as large as bdwgc's. */
enum { DEFAULT_DIVISOR = 3, DEFAULT_GROWTH_PERCENT = 70 };

/* bdwgc has no least heap, and its roots make a cycle cheap enough for a small one. */
static const size_t default_min_bytes = 4 * PH_MIB;

/* No address space is larger. */
static const size_t largest_heap = (size_t)1 << 48;

gc_word GC_free_space_divisor = DEFAULT_DIVISOR;
int GC_find_leak;
bool ph_libgc_searches_everywhere, ph_libgc_traces_malloc;

/* The atomic ones are used anywhere, the others under the lock. */
static atomic_bool initialized;
static atomic_size_t promised_bytes;
static atomic_bool only_on_request;
static size_t usual_min_bytes;
static size_t max_bytes;
static gc_word divisor_in_force;
static bool leak_mode_in_force;

void ph_libgc_tune(void) {
    ph_libgc_lock();
    /* A callback cannot ask for them, and goes by the last answer. */
    static phalloc_gc_settings settings;
    if (!ph_libgc_is_in_callback)
        phalloc_gc_get_settings(&settings);
    /* PHALLOC_GC_GROWTH stands until the divisor changes. */
    gc_word divisor = GC_free_space_divisor;
    if (divisor != divisor_in_force && divisor != 0) {
        divisor_in_force = divisor;
        settings.growth_percent = ph_max(DEFAULT_GROWTH_PERCENT * DEFAULT_DIVISOR / divisor, 1);
    }
    /* The program has named the heap's whole size, and the heap grows while a cycle marks. */
    size_t promised_use = promised_bytes / 8 * 7;
    settings.min_bytes = only_on_request ? largest_heap : ph_max(usual_min_bytes, promised_use);
    if (ph_libgc_is_in_callback) {
        ph_runtime->set_pacing(settings.growth_percent, settings.min_bytes);
        return;
    }
    settings.max_bytes = max_bytes;
    settings.finalize_on_demand = 1;
    settings.finalizers_due = ph_libgc_attend_to_finalizers;
    settings.out_of_memory = ph_libgc_out_of_memory;
    phalloc_gc_set_settings(&settings);

    /* A program that looks for leaks counts on nothing being reclaimed. */
    bool enters_leak_mode = GC_find_leak && !leak_mode_in_force;
    if (enters_leak_mode) {
        leak_mode_in_force = true;
        phalloc_gc_disable();
    }
    ph_libgc_unlock();
    if (enters_leak_mode)
        PH_LIBGC_WARN("phalloc reclaims nothing now, but reports leaks only if PHALLOC_GC=leaks",
                      0);
}

/* The value of a variable, or NULL if it is unset, empty or not to be trusted. */
static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

/* 0 if there is none. */
static size_t size_variable(const char *name, bool complain) {
    const char *value = variable(name);
    size_t size = 0;
    if (value != NULL && !ph_text_to_size((struct ph_text){value, strlen(value)}, &size) &&
        complain)
        PH_LIBGC_WARN("Ignoring the bad value of %s", name);
    return size;
}

static void read_sizes(bool complain) {
    size_t initial = size_variable("GC_INITIAL_HEAP_SIZE", complain);
    size_t most = size_variable("GC_MAXIMUM_HEAP_SIZE", complain);
    size_t divisor = size_variable("GC_FREE_SPACE_DIVISOR", complain);
    ph_libgc_lock();
    promised_bytes = ph_max(promised_bytes, initial);
    if (most != 0)
        max_bytes = most;
    if (divisor != 0)
        GC_free_space_divisor = divisor;
    ph_libgc_unlock();
}

/* These two count as set even if they are empty. */
static void read_switches(void) {
    static bool has_disabled;
    if (secure_getenv("GC_DONT_GC") != NULL && !has_disabled) {
        has_disabled = true;
        GC_disable();
    }
    if (secure_getenv("GC_FIND_LEAK") != NULL)
        GC_find_leak = 1;
}

static void admit_no_log(void) {
    static const char *const names[] = {"GC_PRINT_STATS", "GC_PRINT_VERBOSE_STATS",
                                        "GC_DUMP_REGULARLY"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++) {
        if (variable(names[index]) != NULL)
            PH_LIBGC_WARN("phalloc ignores %s; see PHALLOC_STATS", names[index]);
    }
}

static bool has_value(const char *option, const char *value) {
    char text[16];
    return phalloc_option_get(option, text, sizeof text) > 0 && strcmp(text, value) == 0;
}

static void after_fork_in_child(void) {
    ph_libgc_forget_other_threads();
    ph_libgc_unlock();
}

/* Many programs never call GC_init, and allocation does not stop to check. */
__attribute__((constructor)) static void start(void) {
    if (strcmp(ph_runtime->version, PACKAGE_VERSION) != 0)
        ph_libgc_abort("libgc.so.1 and libphalloc.so are from different releases");
    ph_libgc_traces_malloc = !has_value("PHALLOC_GC", "off");
    ph_libgc_searches_everywhere = ph_libgc_traces_malloc || has_value("PHALLOC_GC_ROOTS", "all");
    /* First, or the collector would start to watch what the program passes to the kernel. */
    if (!ph_libgc_searches_everywhere)
        phalloc_gc_set_root_scope(PHALLOC_GC_ROOTS_STATIC);
    phalloc_gc_settings settings;
    phalloc_gc_get_settings(&settings);
    usual_min_bytes = variable("PHALLOC_GC_MIN") != NULL || ph_libgc_searches_everywhere
                          ? settings.min_bytes
                          : default_min_bytes;
    if (variable("PHALLOC_GC_GROWTH") != NULL)
        divisor_in_force = DEFAULT_DIVISOR;
    if (pthread_atfork(ph_libgc_lock, ph_libgc_unlock, after_fork_in_child) != 0)
        ph_libgc_abort("pthread_atfork failed");
    ph_libgc_register_first_thread();
    ph_runtime->attach(&ph_libgc_client);
    read_sizes(true);
    read_switches();
    admit_no_log();
    ph_libgc_tune();
}

/* As in bdwgc, the environment overrides what the program has set before this call. */
void GC_init(void) {
    if (atomic_exchange(&initialized, true))
        return;
    ph_libgc_register_first_thread();
    read_sizes(false);
    read_switches();
    ph_libgc_tune();
    /* bdwgc collects its empty heap here, and programs compare the count with 0. */
    ph_libgc_lock();
    GC_gc_no += GC_gc_no == 0 && !GC_dont_precollect;
    ph_libgc_unlock();
}

int GC_is_init_called(void) {
    return initialized;
}

void GC_deinit(void) {}

unsigned GC_get_version(void) {
    return VERSION_FOLLOWED;
}

/* Programs expand the heap to put off cycles. The memory itself is mapped when it is needed. */
int GC_expand_hp(size_t size) {
    ph_libgc_lock();
    size_t total;
    bool fits = !__builtin_add_overflow(GC_get_heap_size(), size, &total) &&
                total <= (max_bytes != 0 ? max_bytes : largest_heap);
    if (fits)
        promised_bytes = total;
    ph_libgc_announce_heap_size();
    ph_libgc_unlock();
    ph_libgc_tune();
    return fits;
}

size_t ph_libgc_promised_bytes(void) {
    return promised_bytes;
}

void GC_set_max_heap_size(gc_word size) {
    ph_libgc_lock();
    max_bytes = size;
    ph_libgc_unlock();
    ph_libgc_tune();
}

void GC_set_free_space_divisor(gc_word value) {
    GC_free_space_divisor = value;
    ph_libgc_tune();
}

gc_word GC_get_free_space_divisor(void) {
    return GC_free_space_divisor;
}

void GC_set_disable_automatic_collection(int value) {
    only_on_request = value != 0;
    ph_libgc_tune();
}

int GC_get_disable_automatic_collection(void) {
    return only_on_request;
}

void GC_set_find_leak(int value) {
    GC_find_leak = value;
    ph_libgc_tune();
}

int GC_get_find_leak(void) {
    return GC_find_leak;
}

void GC_set_pages_executable(int value) {
    if (value)
        PH_LIBGC_WARN("phalloc's heap is not executable", 0);
}

int GC_get_pages_executable(void) {
    return 0;
}
