core_sources += \
	lib/base/counters.c lib/base/counters.h \
	lib/base/locks.c lib/base/locks.h \
	lib/base/options.c lib/base/options.h \
	lib/base/text.c lib/base/text.h \
	lib/os/area.c lib/os/area.h \
	lib/os/assert.c lib/os/assert.h \
	lib/os/vector.h \
	lib/os/compiler.h \
	lib/os/descriptor.c lib/os/descriptor.h \
	lib/os/output.c lib/os/output.h

library_sources += \
	lib/api/defragment.c \
	lib/api/failure.h \
	lib/api/gc.c \
	lib/api/options.c \
	lib/api/phalloc.c \
	lib/api/regions.c \
	lib/api/start.c \
	lib/api/weak.c \
	lib/base/json.c lib/base/json.h \
	lib/base/outlet.c lib/base/outlet.h \
	lib/base/path.c lib/base/path.h \
	lib/base/table.c lib/base/table.h \
	lib/heap/binding.c lib/heap/binding.h \
	lib/heap/defragment.c lib/heap/defragment.h policies/sparseness.h \
	lib/heap/idle.c lib/heap/idle.h \
	lib/os/objects.c lib/os/objects.h \
	lib/os/processors.c lib/os/processors.h \
	lib/os/stack_switch.c lib/os/stack_switch.h \
	lib/os/task.c lib/os/task.h

include lib/heap/local.mk
include lib/gc/local.mk
include lib/observe/local.mk
include lib/persist/local.mk
include lib/trace/local.mk
