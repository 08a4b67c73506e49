/*
 * Text and output for the command. Nothing here returns a failure: running out of memory ends the
 * process at once, and lost output makes it fail at exit.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Returns the result of an allocation, or exits if that is NULL. */
__attribute__((returns_nonnull)) void *need(void *allocated);

/* Returns a new formatted string, for the caller to free. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *text_of(const char *format, ...);
/* Appends to a string from text_of, or starts one if `*text` is NULL. */
__attribute__((format(printf, 2, 3))) void append(char **text, const char *format, ...);

__attribute__((format(printf, 2, 3))) void print_to(FILE *stream, const char *format, ...);
#define print(...) print_to(stdout, __VA_ARGS__)

/* Prints text wrapped between `column` and column 80. The cursor is at `column` already. */
void print_wrapped(int column, const char *text);

/* Formats a size such as "1.5 MiB". Use it as size_text(bytes).text. */
struct size_text {
    char text[sizeof "-1023.9 KiB" + 8];
};
struct size_text size_text(double bytes);

/* Returns the ending of a noun that follows this number. */
static inline const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

/* Quotes any bytes as one shell word, on one line and in valid UTF-8. The caller frees it. */
char *shell_word(const char *text);

static inline bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* Whether --json was given. */
extern bool as_json;
#define JSON_FLAG \
    { "json", .meaning = "Print JSON", .is_set = &as_json }

/* Appends a value to an array, given the arguments of json_pack. */
#define json_push(array, ...) json_array_append_new(array, need(json_pack(__VA_ARGS__)))

/* Returns a JSON string for bytes that need not be UTF-8, or JSON's null for NULL. */
json_t *json_text(const char *text);
/* Prints a value on standard output, and releases it. */
void print_json(json_t *value);

/* Flushes standard output, and fails the process if any of it could not be written. */
void finish_printing(void);
