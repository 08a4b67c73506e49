# Stopping threads.
library_sources += \
	lib/os/detour.h lib/os/detour_aarch64.c lib/os/detour_x86_64.c \
	lib/os/file_server.c lib/os/file_server.h \
	lib/os/holdings.c lib/os/holdings.h \
	lib/os/registers.c lib/os/registers.h \
	lib/os/release.c lib/os/release.h \
	lib/os/restart.c lib/os/restart.h \
	lib/os/sandbox.c lib/os/sandbox.h \
	lib/os/seize.c lib/os/seize.h \
	lib/os/shadow_stack.c lib/os/shadow_stack.h \
	lib/os/threads.c lib/os/threads.h \
	lib/os/tracee_stop.c lib/os/tracee_stop.h \
	lib/os/tracer.c lib/os/tracer.h \
	lib/os/world.c lib/os/world.h

# Roots.
library_sources += \
	lib/os/dead_stack.c lib/os/dead_stack.h \
	lib/os/faults.c lib/os/faults.h \
	lib/os/held.c lib/os/held.h \
	lib/os/keys.c lib/os/keys.h \
	lib/os/mangling.c lib/os/mangling.h \
	lib/os/maps.c lib/os/maps.h \
	lib/os/pages.c lib/os/pages.h \
	lib/os/peek.c lib/os/peek.h \
	lib/os/proc.c lib/os/proc.h \
	lib/os/queues.c lib/os/queues.h \
	lib/os/residence.c lib/os/residence.h \
	lib/os/socket.h \
	lib/os/tracker.c lib/os/tracker.h \
	lib/trace/ranges.c lib/trace/ranges.h \
	lib/trace/roots.c lib/trace/roots.h \
	lib/trace/slots.h

# Stacks and their names.
library_sources += \
	lib/os/frame.c lib/os/frame.h \
	lib/trace/cursor.h \
	lib/trace/eh_frame.c lib/trace/eh_frame.h \
	lib/trace/elf_file.c lib/trace/elf_file.h \
	lib/trace/images.c lib/trace/images.h \
	lib/trace/names.c lib/trace/names.h \
	lib/trace/stacks.c lib/trace/stacks.h \
	lib/trace/store.c lib/trace/store.h
EXTRA_DIST += lib/trace/archive.ld

# Marking.
library_sources += \
	lib/os/deputy.c lib/os/deputy.h \
	lib/os/hosting.c lib/os/hosting.h \
	lib/os/inherit.c lib/os/inherit.h \
	lib/os/sieve.c lib/os/sieve.h \
	lib/trace/chart.c lib/trace/chart.h \
	lib/trace/claim.c lib/trace/claim.h \
	lib/trace/crew.c lib/trace/crew.h \
	lib/trace/dirt.c lib/trace/dirt.h \
	lib/trace/draw.c lib/trace/draw.h \
	lib/trace/mark.c lib/trace/mark.h \
	lib/trace/scan.c lib/trace/scan.h
