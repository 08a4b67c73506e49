library_sources += \
	lib/gc/weak/copy.c \
	lib/gc/weak/dependents.c \
	lib/gc/weak/ephemerons.c \
	lib/gc/weak/finalizers.c \
	lib/gc/weak/links.c \
	lib/gc/weak/repair.c \
	lib/gc/weak/rows.c lib/gc/weak/rows.h \
	lib/gc/weak/stacks.c \
	lib/gc/weak/tables.h \
	lib/gc/weak/weak.c lib/gc/weak/weak.h \
	policies/gc/weak.h
