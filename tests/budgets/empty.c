/* A library that does nothing, to show what the loader spends on any. */
int empty_library_data = 1;
