library_sources += \
	lib/gc/cycle.c lib/gc/cycle.h \
	lib/gc/finalizers.c lib/gc/finalizers.h \
	lib/gc/links.c lib/gc/links.h \
	lib/gc/pause.c lib/gc/pause.h \
	lib/gc/sweep.c lib/gc/sweep.h \
	lib/gc/table.c lib/gc/table.h \
	lib/gc/unreachable.c lib/gc/unreachable.h \
	policies/pacing.h

# The leak report.
library_sources += \
	lib/gc/leak_report.c lib/gc/leak_report.h \
	lib/gc/leaks.c lib/gc/leaks.h \
	lib/gc/notes.c lib/gc/notes.h
