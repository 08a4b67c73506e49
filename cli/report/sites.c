/* The part of the page that comes from a profile. A site is all the stacks that begin alike. */
#include "cli/report/report.h"

#include <dlfcn.h>

enum { MAX_SITES = 10 };

struct site {
    double bytes, blocks;
    const struct stack *heaviest;
};

/* Prints a function's name, demangled by the C++ runtime if the machine has one. */
static void print_name(const char *name) {
    static void *runtime;
    char *plain = NULL;
    if (strncmp(name, "_Z", 2) == 0 &&
        (runtime || (runtime = dlopen("libstdc++.so.6", RTLD_LAZY)))) {
        char *(*demangle)(const char *, char *, size_t *, int *) = dlsym(runtime, "__cxa_demangle");
        plain = demangle ? demangle(name, NULL, NULL, NULL) : NULL;
    }
    print_text(plain ? plain : name);
    free(plain);
}

static int compare_stacks(const void *left, const void *right, void *depth) {
    const struct stack *a = left, *b = right;
    for (size_t index = 0; index < *(size_t *)depth; index++) {
        if (index == a->depth || index == b->depth)
            return (a->depth > b->depth) - (a->depth < b->depth);
        const int order = strcmp(a->frames[index], b->frames[index]);
        if (order != 0)
            return order;
    }
    return 0;
}

static int compare_sites(const void *left, const void *right) {
    const struct site *a = left, *b = right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static void print_site(const struct site *site, size_t depth, double total) {
    const struct stack *stack = site->heaviest;
    print("<tr><td class=\"text\"><details><summary>");
    print_name(stack->depth > 0 ? stack->frames[0] : "unknown");
    for (size_t index = 1; index < depth && index < stack->depth; index++) {
        print("<span> &larr; ");
        print_name(stack->frames[index]);
        print("</span>");
    }
    print("</summary><ol>");
    for (size_t index = 0; index < stack->depth; index++) {
        print("<li>");
        print_name(stack->frames[index]);
    }
    print("</ol></details></td>");
    print_count_cell(site->blocks);
    print_size_cell(site->bytes);
    print("<td>%.1f%%</td><td class=\"bar\">", 100 * site->bytes / total);
    print_bar("blue", site->bytes / total);
    print("</td>\n");
}

/* Prints the top sites by one measure. The stacks must be sorted, so that a site's are adjacent. */
static void print_measure(const struct profile *profile, size_t depth, enum measure measure,
                          const char *title) {
    struct site *sites = NULL;
    size_t count = 0;
    double total = 0;
    for (size_t index = 0; index < profile->count; index++) {
        const struct stack *stack = &profile->stacks[index];
        if (stack->bytes[measure] <= 0)
            continue;
        if (count == 0 || compare_stacks(sites[count - 1].heaviest, stack, &depth) != 0)
            PUSH(sites, count)->heaviest = stack;
        struct site *site = &sites[count - 1];
        site->bytes += stack->bytes[measure];
        site->blocks += stack->blocks[measure];
        if (stack->bytes[measure] > site->heaviest->bytes[measure])
            site->heaviest = stack;
        total += stack->bytes[measure];
    }
    print("<h3>%s: %s</h3>\n", title, size_text(total).text);
    if (count == 0)
        return;
    qsort(sites, count, sizeof *sites, compare_sites);
    print("<table><tr><th class=\"text\">Site<th>Blocks<th>Size<th>Share<th>\n");
    for (size_t index = 0; index < count && index < MAX_SITES; index++)
        print_site(&sites[index], depth, total);
    print("</table>\n");
    free(sites);
}

void print_sites(struct profile *profile, size_t depth) {
    if (profile->count > 0)
        qsort_r(profile->stacks, profile->count, sizeof *profile->stacks, compare_stacks, &depth);
    print("<section><h2>Top allocation sites</h2>\n<p>Estimated from a sample in each %s. Open a "
          "site to see its heaviest stack.</p>\n",
          size_text((double)profile->period).text);
    print_measure(profile, depth, AT_PEAK, "Live at the peak");
    print_measure(profile, depth, IN_USE, "Live when the profile was written");
    print_measure(profile, depth, EVER, "Allocated in all");
    print("</section>\n");
}
