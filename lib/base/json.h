/* JSON output without malloc. */
#pragma once

#include "lib/os/output.h"

/* Prints any bytes as a string. One that is not UTF-8 becomes the replacement character. */
void ph_print_json_string(struct ph_output *output, const char *text);

/* Opens a report's object, with the members that every report has. No comma follows them. */
void ph_print_json_heading(struct ph_output *output, const char *program, int pid);
