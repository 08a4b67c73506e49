/* The page's style and small parts. The page has no script, and may load nothing. */
#include "cli/report/report.h"
#include "lib/base/json.h"

#include <math.h>

static const char style[] =
    ":root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --faint: #59636e;\n"
    "  --rule: #d8dee4; --blue: #2a6fc9; --orange: #d9730d; --green: #1f8f72; --pink: #c4508f;\n"
    "  --grey: #9aa4af }\n"
    "@media (prefers-color-scheme: dark) { :root { --page: #14181d; --ink: #e4e8ec;\n"
    "  --faint: #9aa4af; --rule: #303842; --blue: #5c9ded; --orange: #f0994a; --green: #43bd9b;\n"
    "  --pink: #e07fb5; --grey: #6b7682 } }\n"
    "body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem; background: var(--page);\n"
    "  color: var(--ink); font: 15px/1.45 system-ui, sans-serif }\n"
    "h1 { margin: 0; overflow-wrap: anywhere } h2 { margin: 2.2rem 0 .2rem }\n"
    "h3 { margin: 1.4rem 0 .2rem } p { margin: .2rem 0 .7rem; color: var(--faint) }\n"
    "dl { display: flex; flex-wrap: wrap; gap: .8rem 2.5rem }\n"
    "dt { color: var(--faint) } dd { margin: 0; font-size: 1.5rem }\n"
    "section { overflow-x: auto } table { width: 100%; border-collapse: collapse }\n"
    "th, td { padding: .25rem .5rem; border-bottom: 1px solid var(--rule); text-align: right;\n"
    "  vertical-align: top; white-space: nowrap; font-variant-numeric: tabular-nums }\n"
    "th { color: var(--faint); font-weight: normal }\n"
    ".text { width: 60%; text-align: left; white-space: normal; overflow-wrap: anywhere }\n"
    ".bar { width: 25%; min-width: 5rem; text-align: left }\n"
    ".text ~ .bar { width: 12% } .wide { width: 70% }\n"
    "i { display: inline-block; height: .75em } p i { width: .75em; margin-right: .35em }\n"
    "p span { margin-right: 1.2em; white-space: nowrap }\n"
    "details { font: 13px/1.6 ui-monospace, monospace } summary { cursor: pointer }\n"
    "summary span, ol { color: var(--faint) }\n"
    "svg { width: 100%; min-width: 36rem } svg text { fill: var(--faint); font-size: 13px }\n"
    "line { stroke: var(--rule) }\n"
    "path { fill: none; stroke-width: 2; stroke-linejoin: round; stroke-linecap: round }\n";

void print_text(const char *text) {
    while (*text != '\0') {
        const size_t length = ph_character_length(text);
        if (length == 0 || (unsigned char)*text < ' ')
            print("&#xfffd;");
        else if (strchr("<>&\"'", *text))
            print("&#%d;", *text);
        else
            print("%.*s", (int)length, text);
        text += length == 0 ? 1 : length;
    }
}

void print_head(const char *title) {
    print("<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" "
          "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<title>");
    print_text(title);
    print(": phalloc report</title>\n<style>\n%s</style>\n<h1>", style);
    print_text(title);
    print("</h1>\n");
}

void print_size_cell(double bytes) {
    print("<td>%s</td>", isnan(bytes) ? "&ndash;" : size_text(bytes).text);
}

void print_count_cell(double count) {
    char digits[32];
    const int length = snprintf(digits, sizeof digits, "%.0f", fmin(fmax(count, 0), 1e20));
    print("<td>");
    for (int index = 0; index < length; index++)
        print("%s%c", index > 0 && (length - index) % 3 == 0 ? "," : "", digits[index]);
    print("</td>");
}

void print_bar(const char *colour, double share) {
    if (share > 0)
        print("<i style=\"width: %.2f%%; background: var(--%s)\"></i>", 99.9 * fmin(share, 1),
              colour);
}

void print_legend(const char *const *entries) {
    print("<p>");
    for (; entries[0]; entries += 2)
        print("<span><i style=\"background: var(--%s)\"></i>%s</span> ", entries[0], entries[1]);
    print("</p>\n");
}
