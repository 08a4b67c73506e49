# In a folder of its own, so that it replaces bdwgc only through LD_LIBRARY_PATH.
if SHARED_LIBRARIES
pkglib_LTLIBRARIES = shim/libgc/libgc.la
endif

shim_libgc_libgc_la_SOURCES = \
	lib/base/text.c \
	policies/heap/size_class.c \
	shim/libgc/allocate.c \
	shim/libgc/checks.c \
	shim/libgc/collect.c \
	shim/libgc/debug.c \
	shim/libgc/descriptors.c \
	shim/libgc/disclaim.c \
	shim/libgc/errors.c \
	shim/libgc/events.c \
	shim/libgc/finalize.c \
	shim/libgc/hints.c \
	shim/libgc/internal.h \
	shim/libgc/kinds.c \
	shim/libgc/libgc.h \
	shim/libgc/links.c \
	shim/libgc/marks.c \
	shim/libgc/roots.c \
	shim/libgc/settings.c \
	shim/libgc/stacks.c \
	shim/libgc/statistics.c \
	shim/libgc/suspend.c \
	shim/libgc/threads.c \
	shim/libgc/toggles.c
# -fexceptions: handlers throw, and threads are cancelled. -fno-plt saves GC_malloc a second jump.
shim_libgc_libgc_la_CFLAGS = -std=gnu11 $(WARNINGS) -fvisibility=hidden -fexceptions -fno-plt
# libtool gives no run path for a folder in ld.so.conf, which works only after ldconfig.
# nodelete: phalloc keeps pointers to our functions.
shim_libgc_libgc_la_LDFLAGS = -shared -version-info 1:0:0 -Wl,-rpath,'$$ORIGIN/..' \
	-Wl,-z,nodelete -Wl,-z,now -Wl,-z,defs
shim_libgc_libgc_la_LIBADD = libphalloc.la -lpthread -ldl

# It is linked again, to the installed libphalloc. Naming the target would replace Automake's rule.
install_libgc = install-pkglibLTLIBRARIES
$(install_libgc): install-libLTLIBRARIES
