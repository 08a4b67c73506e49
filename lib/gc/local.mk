library_sources += \
	lib/gc/unreachable.h

# The leak report.
library_sources += \
	lib/gc/leak_report.c lib/gc/leak_report.h \
	lib/gc/leaks.c lib/gc/leaks.h \
	lib/gc/notes.c lib/gc/notes.h
