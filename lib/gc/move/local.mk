library_sources += \
	lib/gc/move/choose.c \
	lib/gc/move/evacuate.c lib/gc/move/evacuate.h \
	lib/gc/move/hash.c lib/gc/move/hash.h \
	policies/gc/evacuation.h
