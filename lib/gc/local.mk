library_sources += \
	lib/gc/unreachable.h

# The leak report.
library_sources += \
	lib/gc/leaks.h
