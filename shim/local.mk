library_sources += \
	shim/cxx/delete.c \
	shim/libc/dlopen.c \
	shim/common/family.h \
	shim/cxx/exceptions.c \
	shim/libc/foreign.c shim/libc/foreign.h \
	shim/common/forward.c shim/common/forward.h \
	shim/libc/malloc.c \
	shim/cxx/new.c \
	shim/cxx/operators.h \
	shim/libc/retarget.c shim/libc/retarget.h \
	shim/common/shim.h \
	shim/libc/signal_stack.c \
	shim/libc/statistics.c

EXTRA_DIST += shim/constants_first.ld shim/exports.map

include shim/libgc/local.mk
