core_sources += \
	lib/base/counters.h \
	lib/base/options.c lib/base/options.h \
	lib/base/text.c lib/base/text.h \
	lib/os/compiler.h \
	lib/os/output.c lib/os/output.h

include lib/heap/local.mk
