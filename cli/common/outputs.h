/* The files that the library will write, in a program that the command runs. */
#pragma once

/*
 * Makes each path in the PHALLOC_ variables absolute, so that it means the same file to every
 * process. Exits with the cause if a file cannot be written, or if two variables name the same one.
 */
void resolve_output_paths(void);
