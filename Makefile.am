ACLOCAL_AMFLAGS = -I build-aux

# cmocka 2 deprecates assertions whose replacements cmocka 1 lacks.
AM_CPPFLAGS = -D_GNU_SOURCE -DCMOCKA_DISABLE_DEPRECATION_WARNINGS -I$(srcdir) -I$(srcdir)/lib/api
WARNINGS = -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)

# The heap and all below it. Tests also compile these on their own, under sanitizers.
core_sources =
# What turns the heap into a library: start-up, the public API and other people's interfaces.
library_sources =

check_PROGRAMS =
check_LTLIBRARIES =
EXTRA_PROGRAMS =
TESTS =
CLEANFILES =
EXTRA_DIST = LICENSE README.md CHANGELOG.md dev docs tools .ci/run .clang-format .clang-tidy \
	bench/.clang-tidy tests/.clang-tidy tests/gc/roots/.clang-tidy tests/shim/.clang-tidy \
	debian/changelog debian/control debian/copyright debian/lintian-overrides debian/rules \
	debian/source/format

include lib/local.mk
include shim/local.mk

lib_LTLIBRARIES = libphalloc.la
libphalloc_la_SOURCES = $(core_sources) $(library_sources)
# -fexceptions lets std::bad_alloc unwind through operator new. A fast path that starts in the middle
# of a cache line can be a tenth slower.
libphalloc_la_CFLAGS = -std=gnu11 $(WARNINGS) -fvisibility=hidden -fexceptions -fno-plt \
	-fno-builtin-malloc -fno-builtin-calloc -falign-functions=64
# initfirst: our fork handlers must be registered before any other library's (lib/api/start.c).
libphalloc_la_LDFLAGS = -version-info 0:0:0 -Wl,--version-script=$(srcdir)/shim/exports.map \
	-Wl,-z,nodelete -Wl,-z,initfirst -Wl,-z,now -Wl,-z,defs
EXTRA_libphalloc_la_DEPENDENCIES = $(srcdir)/shim/exports.map $(srcdir)/shim/constants_first.ld
if CONSTANTS_FIRST
libphalloc_la_LDFLAGS += -Wl,-T,$(srcdir)/shim/constants_first.ld
endif

include_HEADERS = lib/api/phalloc.h lib/api/phalloc.hpp
pkginclude_HEADERS = lib/api/phalloc/allocator.hpp lib/api/phalloc/fields.hpp \
	lib/api/phalloc/layout.hpp
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = phalloc.pc
doc_DATA = $(wildcard $(srcdir)/docs/*.md $(srcdir)/docs/*.svg)

include cli/local.mk
include tests/local.mk
include bench/local.mk
