library_sources += \
	lib/base/option_checks.c lib/base/option_checks.h \
	lib/observe/classes.c lib/observe/classes.h \
	lib/observe/gzip.c lib/observe/gzip.h \
	lib/observe/pprof.c lib/observe/pprof.h \
	lib/observe/profile.c lib/observe/profile.h \
	lib/observe/prometheus.c lib/observe/prometheus.h \
	lib/observe/report.c lib/observe/report.h \
	lib/observe/statistics.c lib/observe/statistics.h \
	lib/observe/tally.c lib/observe/tally.h \
	lib/os/background.c lib/os/background.h
