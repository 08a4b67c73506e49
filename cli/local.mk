# The phalloc command. command.h says how to add a subcommand.
if COMMAND
bin_PROGRAMS = cli/phalloc
noinst_LIBRARIES = cli/libcommands.a
endif

cli_libcommands_a_SOURCES = \
	cli/allocators.c cli/allocators.h \
	cli/command.c cli/command.h \
	cli/commands.c cli/commands.h \
	cli/compare.c \
	cli/comparison.c cli/comparison.h \
	cli/complete.c \
	cli/doctor.c \
	cli/executable.c cli/executable.h \
	cli/facilities.c cli/facilities.h \
	cli/heap.c cli/heap.h \
	cli/heap_copy.c \
	cli/heap_diff.c \
	cli/heap_dump.c \
	cli/heap_gc.c \
	cli/heap_info.c \
	cli/heap_snapshots.c \
	cli/heap_tour.c \
	cli/heap_undo.c cli/heap_undo.h \
	cli/heap_verify.c \
	cli/measure.c cli/measure.h \
	cli/noise.c cli/noise.h \
	cli/options.c \
	cli/outputs.c cli/outputs.h \
	cli/print.c cli/print.h \
	cli/program.c cli/program.h \
	cli/report.c cli/report.h cli/report_chart.c cli/report_heap.c cli/report_html.c \
	cli/report_input.c cli/report_log.c cli/report_profile.c cli/report_sites.c \
	cli/run.c \
	cli/setbacks.c cli/setbacks.h \
	cli/summary.c cli/summary.h \
	cli/variables.c cli/variables.h
ARFLAGS = cr
command_flags = -std=gnu11 $(WARNINGS)
cli_libcommands_a_CFLAGS = $(command_flags) -DLIBRARY_FOLDER='"$(libdir)"' \
	-DRELATIVE_LIBRARY_FOLDER="\"$$(realpath -ms --relative-to='$(bindir)' '$(libdir)')\""
# Those folders can change when the tree is configured again.
allocators_object = cli/libcommands_a-allocators.$(OBJEXT)
$(allocators_object): Makefile

# The library's own objects, less those that would start it or replace malloc.
command_objects = cli/libcommands.a $(filter-out lib/api/% shim/%,$(libphalloc_la_OBJECTS))
command_libraries = -ljansson -lz -lm -lpthread

cli_phalloc_SOURCES = cli/main.c
cli_phalloc_CFLAGS = $(command_flags)
cli_phalloc_LDADD = $(command_objects) $(command_libraries)
cli_phalloc_DEPENDENCIES = $(command_objects)

# The manual pages come from the table of subcommands, by a program that has to run here.
if MANUAL
noinst_PROGRAMS = cli/write-manual
noinst_DATA = cli/man/phalloc.1
endif
cli_write_manual_SOURCES = cli/write_manual.c
cli_write_manual_CFLAGS = $(command_flags)
cli_write_manual_LDADD = $(cli_phalloc_LDADD)
cli_write_manual_DEPENDENCIES = $(command_objects)

cli/man/phalloc.1: cli/write-manual$(EXEEXT)
	$(AM_V_GEN)rm -rf cli/man && $(MKDIR_P) cli/man && cd cli/man && ../write-manual '$(docdir)'
CLEANFILES += cli/man/*.1

if MANUAL
install-data-local: cli/man/phalloc.1
	$(MKDIR_P) '$(DESTDIR)$(mandir)/man1'
	$(INSTALL_DATA) cli/man/*.1 '$(DESTDIR)$(mandir)/man1'

uninstall-local: cli/man/phalloc.1
	for page in cli/man/*.1; do rm -f '$(DESTDIR)$(mandir)/man1/'"$${page##*/}"; done
endif

# Each only asks `phalloc complete`.
bashdir = $(datadir)/bash-completion/completions
zshdir = $(datadir)/zsh/site-functions
fishdir = $(datadir)/fish/vendor_completions.d
if COMMAND
dist_bash_DATA = cli/completion/phalloc
dist_zsh_DATA = cli/completion/_phalloc
dist_fish_DATA = cli/completion/phalloc.fish
endif

if MANUAL
installcheck-local:
	'$(DESTDIR)$(bindir)/phalloc' run --stats -- ls 2>&1 | grep 'statistics for ls'
endif
