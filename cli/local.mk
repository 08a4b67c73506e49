# The phalloc command. common/command.h says how to add a subcommand.
if COMMAND
bin_PROGRAMS = cli/phalloc
noinst_LIBRARIES = cli/libcommands.a
endif

heap_command_sources = \
	cli/heap/copy.c cli/heap/diff.c cli/heap/dump.c cli/heap/gc.c cli/heap/group.c \
	cli/heap/group.h cli/heap/group_gc.c cli/heap/heap.c cli/heap/heap.h cli/heap/info.c \
	cli/heap/members.c cli/heap/protocol.c cli/heap/protocol.h cli/heap/receive.c \
	cli/heap/send.c cli/heap/serve.c cli/heap/snapshots.c cli/heap/undo.c cli/heap/undo.h \
	cli/heap/verify.c cli/heap/walk.c

# The parts of lib/ that only tools link.
replication_sources = \
	lib/base/channel.c lib/base/channel.h \
	lib/persist/replicate/copy.c lib/persist/replicate/copy.h lib/persist/replicate/format.h \
	lib/persist/replicate/new_file.c lib/persist/replicate/new_file.h \
	lib/persist/replicate/receive.c lib/persist/replicate/receive.h \
	lib/persist/replicate/send.c lib/persist/replicate/send.h \
	lib/persist/replicate/sums.c lib/persist/replicate/sums.h
tool_sources = $(replication_sources) lib/persist/tool.c lib/persist/tool.h

cli_libcommands_a_SOURCES = \
	cli/commands.c cli/commands.h cli/complete.c \
	cli/common/allocators.c cli/common/allocators.h cli/common/command.c \
	cli/common/command.h cli/common/executable.c cli/common/executable.h \
	cli/common/measure.c cli/common/measure.h \
	cli/common/print.c cli/common/print.h cli/common/program.c cli/common/program.h \
	cli/common/variables.c cli/common/variables.h cli/common/warnings.c \
	cli/common/warnings.h \
	cli/run/run.c cli/run/summary.c cli/run/summary.h \
	cli/compare/compare.c cli/compare/comparison.c cli/compare/comparison.h \
	cli/compare/footprint.c cli/compare/footprint.h cli/compare/noise.c cli/compare/noise.h \
	cli/compare/process_tree.c cli/compare/process_tree.h cli/compare/timeline.c \
	cli/compare/timeline.h \
	cli/report/chart.c cli/report/html.c cli/report/input.c cli/report/log.c \
	cli/report/profile.c cli/report/report.c cli/report/report.h cli/report/sites.c \
	cli/report/statistics.c \
	$(heap_command_sources) \
	cli/doctor/doctor.c cli/doctor/facilities.c cli/doctor/facilities.h \
	cli/options/options.c \
	$(tool_sources)
ARFLAGS = cr
command_flags = -std=gnu11 $(WARNINGS)
cli_libcommands_a_CFLAGS = $(command_flags) -DLIBRARY_FOLDER='"$(libdir)"' \
	-DRELATIVE_LIBRARY_FOLDER="\"$$(realpath -ms --relative-to='$(bindir)' '$(libdir)')\""
# Those folders can change when the tree is configured again.
allocators_object = cli/common/libcommands_a-allocators.$(OBJEXT)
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
