#include "lib/os/core/output.h"

#include "lib/os/core/syscall.h"

#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The raw call is no cancellation point, and no other preloaded library wraps it. */
static int write_all(int descriptor, const char *bytes, size_t length) {
    while (length > 0) {
        const long written = PH_SYSCALL(SYS_write, descriptor, bytes, length);
        if (written > 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (written != -EINTR) {
            return written ? (int)-written : EIO;
        }
    }
    return 0;
}

/* Suppresses SIGPIPE, which must not kill a program that wrote nothing itself. */
static int write_without_sigpipe(int descriptor, const char *bytes, size_t length) {
    sigset_t sigpipe, previous;
    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe, &previous);

    int error = write_all(descriptor, bytes, length);
    /* If the program blocks the signal itself, the pending one may be its own. */
    if (error == EPIPE && !sigismember(&previous, SIGPIPE))
        PH_SYSCALL(SYS_rt_sigtimedwait, &sigpipe, NULL, &(struct timespec){0}, NSIG / 8);

    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error;
}

int ph_flush(struct ph_output *output) {
    if (output->error == 0 && output->length > 0)
        output->error = write_without_sigpipe(output->descriptor, output->buffer, output->length);
    output->length = 0;
    return output->error;
}

static void put(struct ph_output *output, char character) {
    if (output->length == sizeof output->buffer)
        ph_flush(output);
    output->buffer[output->length++] = character;
}

/* What stands between a % and its conversion letter. */
struct field {
    bool left_aligned;
    bool is_long;
    char padding;
    size_t width;
    size_t precision;
};

static const char *parse_field(const char *format, va_list *arguments, struct field *field) {
    *field = (struct field){.padding = ' ', .precision = SIZE_MAX};
    if (*format == '-') {
        field->left_aligned = true;
        format++;
    } else if (*format == '0') {
        field->padding = '0';
    }
    for (; *format >= '0' && *format <= '9'; format++)
        field->width = field->width * 10 + (size_t)(*format - '0');
    if (format[0] == '.' && format[1] == '*') {
        field->precision = (size_t)va_arg(*arguments, int);
        format += 2;
    }
    _Static_assert(sizeof(size_t) == sizeof(long), "%z is read as %l");
    field->is_long = *format == 'l' || *format == 'z';
    return format + field->is_long;
}

static void put_field(struct ph_output *output, const struct field *field, const char *text,
                      size_t length) {
    for (size_t column = length; !field->left_aligned && column < field->width; column++)
        put(output, field->padding);
    for (size_t index = 0; index < length; index++)
        put(output, text[index]);
    for (size_t column = length; field->left_aligned && column < field->width; column++)
        put(output, ' ');
}

static void put_number(struct ph_output *output, const struct field *field, const char *prefix,
                       unsigned long value, unsigned base) {
    char text[sizeof "-18446744073709551615"];
    char *end = text + sizeof text;
    char *start = end;
    do {
        *--start = "0123456789abcdef"[value % base];
        value /= base;
    } while (value != 0);
    for (size_t index = strlen(prefix); index > 0; index--)
        *--start = prefix[index - 1];
    put_field(output, field, start, (size_t)(end - start));
}

static void put_argument(struct ph_output *output, const struct field *field, char conversion,
                         va_list *arguments) {
    switch (conversion) {
    case 's': {
        const char *text = va_arg(*arguments, const char *);
        put_field(output, field, text, strnlen(text, field->precision));
        break;
    }
    case 'c':
        put(output, (char)va_arg(*arguments, int));
        break;
    case 'd': {
        long value = field->is_long ? va_arg(*arguments, long) : va_arg(*arguments, int);
        unsigned long magnitude = value < 0 ? -(unsigned long)value : (unsigned long)value;
        put_number(output, field, value < 0 ? "-" : "", magnitude, 10);
        break;
    }
    case 'u':
    case 'x': {
        unsigned long value =
            field->is_long ? va_arg(*arguments, unsigned long) : va_arg(*arguments, unsigned);
        put_number(output, field, "", value, conversion == 'x' ? 16 : 10);
        break;
    }
    case 'p':
        put_number(output, field, "0x", (uintptr_t)va_arg(*arguments, void *), 16);
        break;
    default:
        put(output, conversion);
    }
}

static void put_formatted(struct ph_output *output, const char *format, va_list *arguments) {
    for (; *format != '\0'; format++) {
        if (*format == '%') {
            struct field field;
            format = parse_field(format + 1, arguments, &field);
            put_argument(output, &field, *format, arguments);
        } else {
            put(output, *format);
        }
    }
}

void ph_print(struct ph_output *output, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_formatted(output, format, &arguments);
    va_end(arguments);
}

struct ph_output ph_format(const char *format, ...) {
    struct ph_output output = {.descriptor = -1};
    va_list arguments;
    va_start(arguments, format);
    put_formatted(&output, format, &arguments);
    va_end(arguments);
    return output;
}

void ph_print_escaped(struct ph_output *output, const char *text, size_t length, size_t limit) {
    for (size_t index = 0; index < length && index < limit; index++) {
        unsigned char byte = (unsigned char)text[index];
        if (byte < ' ' || byte == '\x7f')
            ph_print(output, "\\x%02x", byte);
        else
            put(output, text[index]);
    }
    if (length > limit)
        ph_print(output, "...");
}

void ph_warning_begin(struct ph_output *line, int descriptor) {
    *line = (struct ph_output){.descriptor = descriptor};
    ph_print(line, "phalloc: ");
}

void ph_warning_end(struct ph_output *line) {
    put(line, '\n');
    ph_flush(line);
}

static void put_warning(const char *format, va_list *arguments) {
    struct ph_output line;
    ph_warning_begin(&line, STDERR_FILENO);
    put_formatted(&line, format, arguments);
    ph_warning_end(&line);
}

void ph_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_warning(format, &arguments);
    va_end(arguments);
}

void ph_fatal(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_warning(format, &arguments);
    va_end(arguments);
    abort();
}
