#include "lib/base/json.h"

#include <stdbool.h>
#include <stdint.h>

size_t ph_character_length(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t index = 1; index < length; index++) {
        if ((bytes[index] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[index] & 0x3fU);
    }
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

void ph_print_json_string(struct ph_output *output, const char *text) {
    ph_print(output, "\"");
    while (*text != '\0') {
        unsigned char byte = (unsigned char)*text;
        size_t length = ph_character_length(text);
        if (length == 0)
            ph_print(output, "\\ufffd");
        else if (byte < ' ')
            ph_print(output, "\\u%04x", byte);
        else
            ph_print(output, "%s%.*s", byte == '"' || byte == '\\' ? "\\" : "", (int)length, text);
        text += length == 0 ? 1 : length;
    }
    ph_print(output, "\"");
}

void ph_print_json_identity(struct ph_output *output, const char *space, const char *program,
                            int pid) {
    ph_print(output, "{%s\"version\": \"%s\",%s\"pid\": %d,%s\"program\": ", space, PACKAGE_VERSION,
             space, pid, space);
    ph_print_json_string(output, program);
}

void ph_print_json_heading(struct ph_output *output, const char *program, int pid) {
    ph_print_json_identity(output, "\n  ", program, pid);
}
