library_sources += \
	lib/gc/barrier.h \
	lib/gc/collector.c lib/gc/collector.h \
	lib/gc/conclude.c lib/gc/conclude.h \
	lib/gc/cycle.c lib/gc/cycle.h \
	lib/gc/dirty_pages.c \
	lib/gc/finalizers.c lib/gc/finalizers.h \
	lib/gc/links.c lib/gc/links.h \
	lib/gc/mend.c lib/gc/mend.h \
	lib/gc/pacer.c lib/gc/pacer.h \
	lib/gc/pause.c lib/gc/pause.h \
	lib/gc/record.c lib/gc/record.h \
	lib/gc/snapshot.c \
	lib/gc/stopped.c \
	lib/gc/strategy.c lib/gc/strategy.h \
	lib/gc/sweep.c lib/gc/sweep.h \
	lib/gc/tracking.c lib/gc/tracking.h \
	lib/gc/uncopied.c lib/gc/uncopied.h \
	lib/gc/unreachable.c lib/gc/unreachable.h \
	lib/gc/verify.c lib/gc/verify.h \
	policies/barriers.h \
	policies/crowding.h \
	policies/generations.h \
	policies/pacing.h \
	policies/quanta.h \
	policies/rest.h \
	policies/schedule.h

# The leak report.
library_sources += \
	lib/gc/leak_report.c lib/gc/leak_report.h \
	lib/gc/leaks.c lib/gc/leaks.h \
	lib/gc/notes.c lib/gc/notes.h \
	lib/heap/interrupted.c lib/heap/interrupted.h \
	lib/os/imports.c lib/os/imports.h
