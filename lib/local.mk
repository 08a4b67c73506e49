core_sources += \
	lib/base/counters.h \
	lib/base/options.c lib/base/options.h \
	lib/base/text.c lib/base/text.h \
	lib/os/area.c lib/os/area.h \
	lib/os/compiler.h \
	lib/os/descriptor.c lib/os/descriptor.h \
	lib/os/output.c lib/os/output.h

library_sources += \
	lib/api/phalloc.c \
	lib/api/start.c \
	lib/observe/path.c lib/observe/path.h \
	lib/observe/report.c lib/observe/report.h \
	lib/observe/statistics.c lib/observe/statistics.h \
	lib/os/task.c lib/os/task.h

include lib/heap/local.mk
include lib/gc/local.mk
include lib/trace/local.mk
