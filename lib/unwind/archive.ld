/* Keeps the static library's code together, so that its frames can be told from the program's. */
SECTIONS {
    .text : {
        HIDDEN(ph_code_start = .);
        *(.text .text.*)
        HIDDEN(ph_code_end = .);
    }
}
