# Stopping threads.
library_sources += \
	lib/os/world.h

# Roots.
library_sources += \
	lib/os/pages.h \
	lib/trace/roots.h

# Stacks and their names.

# Marking.
