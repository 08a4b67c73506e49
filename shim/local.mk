library_sources += \
	shim/delete.c \
	shim/dlopen.c \
	shim/family.h \
	shim/foreign.c shim/foreign.h \
	shim/forward.c shim/forward.h \
	shim/malloc.c \
	shim/new.c \
	shim/operators.h \
	shim/retarget.c shim/retarget.h \
	shim/shim.h \
	shim/signal_stack.c \
	shim/statistics.c

EXTRA_DIST += shim/constants_first.ld shim/exports.map

include shim/libgc/local.mk
