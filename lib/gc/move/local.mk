library_sources += \
	lib/gc/move/hash.c lib/gc/move/hash.h
