/* The options of a running program. */
#include "lib/base/options.h"

#include "lib/api/persistent.h"
#include "lib/base/locks.h"
#include "lib/gc/collector.h"
#include "lib/heap/thread/thread.h"
#include "lib/heap/upkeep.h"

#include <string.h>

/* Enough of a name or value to recognise it. Fully escaped, it leaves room for the cause. */
enum { SHOWN_BYTES = 64 };

/* Fails with a message such as "cannot set PHALLOC_GC=on: " and the cause. */
static int refuse(int error, const char *name, const char *value, const char *cause,
                  const char *detail) {
    struct ph_output text = {.descriptor = -1};
    ph_print(&text, "cannot %s ", value ? "set" : "get");
    ph_print_escaped(&text, name, strlen(name), SHOWN_BYTES / 2);
    if (value) {
        ph_print(&text, "=");
        ph_print_escaped(&text, value, strlen(value), SHOWN_BYTES);
    }
    ph_print(&text, ": %s%s", cause, detail);
    return ph_refuse(NULL, error, text.buffer);
}

/* Returns the named option, or sets the last error and returns NULL. */
static const struct ph_option *find(const char *name, const char *value) {
    const struct ph_option *option = ph_option_find((struct ph_text){name, strlen(name)});
    if (!option)
        refuse(ENOENT, name, value, "there is no such option; ", "`phalloc options` lists them");
    return option;
}

static int refuse_null_argument(void) {
    return ph_refuse(NULL, EINVAL, "an argument is NULL");
}

long phalloc_option_get(const char *name, char *value, size_t size) {
    if (!name || (size && !value))
        return refuse_null_argument();
    const struct ph_option *option = find(name, NULL);
    if (!option)
        return -1;
    ph_lock(&ph_options_lock);
    const char *text = ph_option_text(option);
    const size_t length = strlen(text);
    if (size) {
        const size_t stored = ph_min(length, size - 1);
        memcpy(value, text, stored);
        value[stored] = '\0';
    }
    ph_unlock(&ph_options_lock);
    return (long)length;
}

int phalloc_option_set(const char *name, const char *value) {
    if (!name || !value)
        return refuse_null_argument();
    const struct ph_option *option = find(name, value);
    if (!option)
        return -1;
    if (!option->is_live)
        return refuse(EPERM, name, value, "it is fixed when the program starts", "");
    ph_lock(&ph_options_lock);
    const bool is_set = ph_option_set(option, value);
    ph_unlock(&ph_options_lock);
    if (!is_set)
        return refuse(EINVAL, name, value, "expected ", option->accepted);

    ph_collector_reload_options();
    /* The budget for retained memory may have shrunk, and the next free may be far off. */
    ph_upkeep(&ph_primary_space);
    return 0;
}
