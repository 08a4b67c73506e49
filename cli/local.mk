# The phalloc command. command.h says how to add a subcommand.
if COMMAND
bin_PROGRAMS = cli/phalloc
noinst_LIBRARIES = cli/libcommands.a
endif

cli_libcommands_a_SOURCES = \
	cli/command.c cli/command.h \
	cli/commands.c cli/commands.h \
	cli/options.c \
	cli/print.c cli/print.h \
	cli/variables.c cli/variables.h
ARFLAGS = cr
command_flags = -std=gnu11 $(WARNINGS)
cli_libcommands_a_CFLAGS = $(command_flags)

# The library's own objects, less those that would start it or replace malloc.
command_objects = cli/libcommands.a $(filter-out lib/api/% shim/%,$(libphalloc_la_OBJECTS))
command_libraries = -ljansson -lm -lpthread

cli_phalloc_SOURCES = cli/main.c
cli_phalloc_CFLAGS = $(command_flags)
cli_phalloc_LDADD = $(command_objects) $(command_libraries)
cli_phalloc_DEPENDENCIES = $(command_objects)
