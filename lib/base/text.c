#include "lib/base/text.h"

#include "policies/arithmetic.h"

#include <string.h>

static bool is_space(char character) {
    return character == ' ' || (character >= '\t' && character <= '\r');
}

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

static int lower_case(char character) {
    return character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character;
}

/* Removes and returns the leading characters that pass the test. */
static struct ph_text take_while(struct ph_text *text, bool (*test)(char)) {
    struct ph_text taken = {text->start, 0};
    while (taken.length < text->length && test(taken.start[taken.length]))
        taken.length++;
    text->start += taken.length;
    text->length -= taken.length;
    return taken;
}

static struct ph_text trim_spaces(struct ph_text text) {
    take_while(&text, is_space);
    while (text.length > 0 && is_space(text.start[text.length - 1]))
        text.length--;
    return text;
}

struct ph_text ph_text_trim(struct ph_text text) {
    text = trim_spaces(text);
    bool quoted = text.length >= 2 && (text.start[0] == '"' || text.start[0] == '\'') &&
                  text.start[text.length - 1] == text.start[0];
    return quoted ? trim_spaces((struct ph_text){text.start + 1, text.length - 2}) : text;
}

static bool equal_in_any_case(const char *left, const char *right, size_t length) {
    for (size_t index = 0; index < length; index++) {
        if (lower_case(left[index]) != lower_case(right[index]))
            return false;
    }
    return true;
}

bool ph_text_is(struct ph_text text, const char *words) {
    for (;;) {
        size_t length = strcspn(words, "|");
        if (length == text.length && equal_in_any_case(text.start, words, length))
            return true;
        if (words[length] == '\0')
            return false;
        words += length + 1;
    }
}

/* Returns the bytes in a unit of size, or 0 if the text names none. */
static size_t unit_bytes(struct ph_text text) {
    static const char units[][sizeof "|b|byte|bytes"] = {
        "|b|byte|bytes", "k|kb|ki|kib", "m|mb|mi|mib", "g|gb|gi|gib", "t|tb|ti|tib",
    };
    for (size_t power = 0; power < sizeof units / sizeof *units; power++) {
        if (ph_text_is(text, units[power]))
            return (size_t)1 << (10 * power);
    }
    return 0;
}

/* Returns the nanoseconds in a unit of time, or 0 if the text names none. */
static size_t unit_nanoseconds(struct ph_text text) {
    static const struct {
        char names[sizeof "us|\u00b5s|\u03bcs|usec|microsecond|microseconds"];
        size_t nanoseconds;
    } units[] = {
        {"ns|nsec|nanosecond|nanoseconds", 1},
        {"us|\u00b5s|\u03bcs|usec|microsecond|microseconds", PH_MICROSECOND},
        {"ms|msec|millisecond|milliseconds", PH_MILLISECOND},
        {"s|sec|secs|second|seconds", PH_SECOND},
        {"m|min|mins|minute|minutes", 60 * PH_SECOND},
        {"h|hr|hour|hours", 3600 * PH_SECOND},
    };
    for (size_t index = 0; index < sizeof units / sizeof *units; index++) {
        if (ph_text_is(text, units[index].names))
            return units[index].nanoseconds;
    }
    return 0;
}

/* The whole part of 0.<digits> units. Working from the last digit is exact and cannot overflow. */
static size_t fraction_of(struct ph_text digits, size_t unit) {
    size_t bytes = 0;
    for (size_t index = digits.length; index > 0; index--)
        bytes = (bytes + (size_t)(digits.start[index - 1] - '0') * unit) / 10;
    return bytes;
}

static bool to_quantity(struct ph_text text, size_t (*unit_of)(struct ph_text), size_t *size) {
    struct ph_text whole = take_while(&text, is_digit);
    struct ph_text fraction = {text.start, 0};
    if (text.length > 0 && text.start[0] == '.') {
        text = (struct ph_text){text.start + 1, text.length - 1};
        fraction = take_while(&text, is_digit);
    }
    size_t unit = unit_of(trim_spaces(text));
    /* "1.5" is a forgotten unit, not a byte and a half. */
    if (whole.length + fraction.length == 0 || unit == 0 || (unit == 1 && fraction.length > 0))
        return false;

    size_t most = PTRDIFF_MAX / unit;
    size_t count = 0;
    for (size_t index = 0; index < whole.length; index++) {
        size_t digit = (size_t)(whole.start[index] - '0');
        if (count > (most - digit) / 10)
            return false;
        count = count * 10 + digit;
    }
    *size = count * unit + fraction_of(fraction, unit);
    return true;
}

bool ph_text_to_size(struct ph_text text, size_t *size) {
    return to_quantity(text, unit_bytes, size);
}

bool ph_text_to_time(struct ph_text text, uint64_t *nanoseconds) {
    return to_quantity(text, unit_nanoseconds, nanoseconds);
}
