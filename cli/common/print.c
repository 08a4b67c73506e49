#include "cli/common/print.h"

#include "cli/common/command.h"

#include <err.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

bool as_json;

void *need(void *allocated) {
    if (!allocated)
        errx(EXIT_FAILURE, "out of memory");
    return allocated;
}

__attribute__((format(printf, 1, 0))) static char *formatted(const char *format, va_list values) {
    char *text;
    return need(vasprintf(&text, format, values) < 0 ? NULL : text);
}

char *text_of(const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *text = formatted(format, values);
    va_end(values);
    return text;
}

void append(char **text, const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *start = *text, *end = formatted(format, values);
    va_end(values);
    *text = text_of("%s%s", start ? start : "", end);
    free(start);
    free(end);
}

void print_to(FILE *stream, const char *format, ...) {
    va_list values;
    va_start(values, format);
    (void)vfprintf(stream, format, values);
    va_end(values);
}

void print_wrapped(int column, const char *text) {
    enum { WIDTH = 80 };
    for (int used = column; *text; text += strspn(text, " ")) {
        const int length = (int)strcspn(text, " ");
        if (used > column && used + 1 + length >= WIDTH) {
            print("\n%*s", column, "");
            used = column;
        }
        print("%s%.*s", used > column ? " " : "", length, text);
        used += length + (used > column);
        text += length;
    }
    print("\n");
}

struct size_text size_text(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    for (; (bytes >= 1024 || bytes <= -1024) && unit + 1 < COUNT(units); unit++)
        bytes /= 1024;
    struct size_text size;
    (void)snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, bytes, units[unit]);
    return size;
}

static bool is_printable(const char *text) {
    json_t *as_utf8 = json_string(text);
    bool printable = as_utf8;
    json_decref(as_utf8);
    for (; *text; text++)
        printable &= (unsigned char)*text >= ' ' && *text != '\x7f';
    return printable;
}

char *shell_word(const char *text) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:_";
    if (text[0] && !text[strspn(text, plain)])
        return text_of("%s", text);
    /* Use $'...' only when escapes are needed, since older shells lack it. */
    const bool escapes = !is_printable(text);
    char *word = text_of(escapes ? "$'" : "'");
    for (; *text; text++) {
        if (escapes && !strchr(plain, *text))
            append(&word, "\\%03o", (unsigned char)*text);
        else if (*text == '\'' || *text == '\\') /* fish takes both for escapes in quotes */
            append(&word, "'\\%c'", *text);
        else
            append(&word, "%c", *text);
    }
    append(&word, "'");
    return word;
}

json_t *json_text(const char *text) {
    if (!text)
        return json_null();
    json_t *value = json_string(text);
    if (value)
        return value;
    char *plain = need(strdup(text));
    for (char *byte = plain; *byte; byte++)
        if ((unsigned char)*byte > '\x7f')
            *byte = '?';
    value = json_string(plain);
    free(plain);
    return need(value);
}

void print_json(json_t *value) {
    char *text = need(json_dumps(need(value), JSON_INDENT(2) | JSON_REAL_PRECISION(9)));
    print("%s\n", text);
    free(text);
    json_decref(value);
}

void finish_printing(void) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return;
    warn("cannot write to standard output");
    _exit(EXIT_FAILURE);
}
