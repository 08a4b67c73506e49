/*
 * The options, and the one table that drives their parsing and the manual (docs/options.md).
 *
 * ph_options holds the defaults from the moment the library is mapped. Start-up overwrites it once,
 * before there is a second thread; from then on it is only read.
 */
#pragma once

#include "lib/base/text.h"
#include "lib/os/compiler.h"

#include <stdint.h>

/* X(variable, field, accepted forms, default, meaning). The parser of a field is parse_<field>. */
#define PH_OPTIONS(X)                                                             \
    X(PHALLOC_STATS, stats, "stderr, a file's path or off", "off",                \
      "Where to write statistics at exit")                                        \
    X(PHALLOC_HUGE_PAGES, huge_pages, "auto, always or never", "auto",            \
      "When to ask for transparent huge pages")                                   \
    X(PHALLOC_RETAIN, retain, "auto or a size such as 0, 512M or 1.5GiB", "auto", \
      "The most empty memory to keep for reuse")                                  \
    X(PHALLOC_LIMIT, limit, "off or a size such as 512M or 1.5GiB", "off",        \
      "The heap size past which allocation fails")                                \
    X(PHALLOC_CHECKS, checks, "basic or strict", "basic", "How hard to look for a bad free")

/* No size that can be typed has this value. */
#define PH_OPTION_UNSET SIZE_MAX

enum ph_huge_pages { PH_HUGE_PAGES_AUTO, PH_HUGE_PAGES_ALWAYS, PH_HUGE_PAGES_NEVER };
enum ph_checks { PH_CHECKS_BASIC, PH_CHECKS_STRICT };

struct ph_destination {
    enum { PH_DESTINATION_NONE, PH_DESTINATION_STDERR, PH_DESTINATION_FILE } kind;
    /* Points into the environment, which programs overwrite to set their title: copy it early. */
    struct ph_text path;
};

struct ph_options {
    struct ph_destination stats;
    enum ph_huge_pages huge_pages;
    size_t retain; /* PH_OPTION_UNSET: 256 MiB or an eighth of the heap, whichever is more */
    size_t limit;  /* PH_OPTION_UNSET: none; never 0 */
    enum ph_checks checks;
};

#define PH_DEFAULT_OPTIONS \
    { .retain = PH_OPTION_UNSET, .limit = PH_OPTION_UNSET }

extern PH_HIDDEN struct ph_options ph_options;

/*
 * Takes up the PHALLOC_ variables of an environment, which may be NULL. A bad value or an unknown
 * name changes nothing and costs one line on standard error. An empty value is as good as none.
 */
void ph_options_read(struct ph_options *options, char *const *environment);
