/*
 * Reads the files of `phalloc report`. A log can start with any text, as after `tail -c`, so every
 * file is searched for statistics, and one that has none is tried as a profile.
 */
#include "cli/report/report.h"

#include <err.h>
#include <limits.h>
#include <unistd.h>
#include <zlib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACES " \t\r\n"

struct source {
    const char *path;
    gzFile file;
};

/* zlib reads a file that is not compressed as it is. */
static ssize_t read_through_zlib(void *cookie, char *buffer, size_t size) {
    const struct source *source = cookie;
    const int length = gzread(source->file, buffer, (unsigned)(size < INT_MAX ? size : INT_MAX));
    int status = Z_OK;
    gzerror(source->file, &status);
    if (status == Z_ERRNO || status == Z_MEM_ERROR)
        err(EXIT_FAILURE, "cannot read %s", source->path);
    if (status != Z_OK)
        errx(EXIT_FAILURE, "%s is %s", source->path,
             status == Z_BUF_ERROR ? "cut short: its gzip data has no end"
                                   : "damaged: its gzip data is not valid");
    return length;
}

/* A report is one line of a log, or else runs from a line that is "{" to the "}" below that. */
struct splitter {
    struct log *log;
    char *text;    /* of the report so far, or NULL */
    size_t indent; /* of its first line */
    size_t good, bad;
};

static bool is_blank(const char *text) {
    return text[strspn(text, SPACES)] == '\0';
}

static void end_report(struct splitter *splitter) {
    if (!splitter->text)
        return;
    /* An element of an array, as `jq --slurp` makes of a log, ends with a comma. */
    char *end = strrchr(splitter->text, '}');
    if (end && end[1] == ',' && is_blank(end + 2))
        end[1] = '\0';
    ++*(log_add(splitter->log, splitter->text) ? &splitter->good : &splitter->bad);
    free(splitter->text);
    splitter->text = NULL;
}

static void take_line(struct splitter *splitter, const char *line) {
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        line += strlen(BYTE_ORDER_MARK);
    const size_t indent = strspn(line, SPACES);
    const char *rest = line + indent;
    if (*rest == '\0' || (!splitter->text && strchr("[]", *rest) && is_blank(rest + 1)))
        return;
    /* The report before this one was cut short. */
    if (*rest == '{' && indent <= splitter->indent)
        end_report(splitter);
    const bool is_first = !splitter->text;
    if (is_first)
        splitter->indent = indent;
    append(&splitter->text, "%s", line);
    if (is_first ? *rest != '{' || !is_blank(rest + 1) : *rest == '}' && indent <= splitter->indent)
        end_report(splitter);
}

static _Noreturn void refuse(const char *path, const char *bytes, size_t size) {
    if (size == 0)
        errx(EXIT_FAILURE, "%s is empty", path);
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        errx(EXIT_FAILURE, "%s is in UTF-16; convert it with iconv -f UTF-16 -t UTF-8", path);
    if (!memchr(bytes, '\0', size) && memchr(bytes, '{', size))
        errx(EXIT_FAILURE, "%s holds no whole report of phalloc's statistics in JSON", path);
    errx(EXIT_FAILURE, "%s is neither a heap profile nor statistics in JSON", path);
}

static void take_profile(struct inputs *inputs, const char *path, const char *bytes, size_t size) {
    struct profile profile = {0};
    if (!profile_read(&profile, bytes, size))
        refuse(path, bytes, size);
    if (inputs->profile_path)
        errx(EXIT_FAILURE, "%s is a second profile; pprof -proto can merge it with %s", path,
             inputs->profile_path);
    inputs->profile = profile;
    inputs->profile_path = path;
}

void read_input(struct inputs *inputs, const char *path) {
    struct source source = {path, strcmp(path, "-") == 0 ? gzdopen(STDIN_FILENO, "r")
                                                         : gzopen(path, "re")};
    if (!source.file)
        err(EXIT_FAILURE, "cannot open %s", path);
    FILE *stream =
        need(fopencookie(&source, "r", (cookie_io_functions_t){.read = read_through_zlib}));

    struct splitter splitter = {.log = &inputs->statistics};
    char *line = NULL, *bytes = NULL;
    size_t room = 0, size = 0;
    for (ssize_t length; (length = getline(&line, &room, stream)) > 0;) {
        for (ssize_t index = 0; index < length && splitter.good == 0; index++)
            *PUSH(bytes, size) = line[index];
        take_line(&splitter, line);
    }
    if (!feof(stream))
        err(EXIT_FAILURE, "cannot read %s", path);
    end_report(&splitter);

    if (splitter.good == 0)
        take_profile(inputs, path, bytes, size);
    else if (splitter.bad > 0)
        warnx("%s: skipping %zu of %zu reports, which cannot be read", path, splitter.bad,
              splitter.good + splitter.bad);
    free(line);
    free(bytes);
    (void)fclose(stream);
    gzclose(source.file);
}
