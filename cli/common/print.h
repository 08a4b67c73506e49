/*
 * Text and output for the command. Nothing here returns a failure: want of memory ends the process
 * at once, and output that was lost makes it fail at exit.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Returns what an allocation gave, unless that is NULL. */
__attribute__((returns_nonnull)) void *need(void *allocated);

/* A new string, for the caller to free. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *text_of(const char *format, ...);
/* Lengthens such a string, or starts one from NULL. */
__attribute__((format(printf, 2, 3))) void append(char **text, const char *format, ...);

__attribute__((format(printf, 2, 3))) void print_to(FILE *stream, const char *format, ...);
#define print(...) print_to(stdout, __VA_ARGS__)

/* Prints text from a column to the 80th, in as many lines as that takes. The first is begun. */
void print_wrapped(int column, const char *text);

/* A size as people read it, such as "1.5 MiB". Use it as size_text(bytes).text. */
struct size_text {
    char text[sizeof "-1023.9 KiB" + 8];
};
struct size_text size_text(double bytes);

/* The ending of a noun that follows this number. */
static inline const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

/* Any bytes as one word for a shell, on one line and in valid UTF-8. The caller frees it. */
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

/* A JSON string from bytes that need not be UTF-8, as a path need not; or null from NULL. */
json_t *json_text(const char *text);
/* Prints a value on standard output, and releases it. */
void print_json(json_t *value);

/* For exit: fails the process if standard output could not be written. */
void finish_printing(void);
