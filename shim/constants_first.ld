/*
 * GNU ld puts constants after the code, in a segment of their own. Here they share the one that has
 * the symbols, which saves every process a mapping and a page fault and makes nothing executable.
 */
SECTIONS {
    .rodata : { *(.rodata .rodata.*) }
    .eh_frame_hdr : { *(.eh_frame_hdr) }
    .eh_frame : { KEEP(*(.eh_frame)) }
} INSERT AFTER .rela.plt;
