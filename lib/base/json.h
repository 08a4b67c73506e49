/* JSON output without malloc. */
#pragma once

#include "lib/os/core/output.h"

/* Returns the length of the well-formed UTF-8 character that starts the string, or 0. */
size_t ph_character_length(const char *text);

/* Prints any bytes as a string. A byte that is not UTF-8 becomes the replacement character. */
void ph_print_json_string(struct ph_output *output, const char *text);

/* Opens a report's object, with the members that every report has. No comma follows them. */
void ph_print_json_heading(struct ph_output *output, const char *program, int pid);
/* Opens it likewise, with `space` before each member in place of a new line. */
void ph_print_json_identity(struct ph_output *output, const char *space, const char *program,
                            int pid);
