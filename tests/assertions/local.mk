# A second build of the library, with assertions and the check of lock order. Tests of internal
# functions link its archive, and preload_test.sh runs the other kinds of test on its shared form.
assertion_flags = -DPH_ASSERTIONS=1

check_LTLIBRARIES += tests/assertions/libinternals.la tests/assertions/libphalloc.la
tests_assertions_libinternals_la_SOURCES = $(libphalloc_la_SOURCES)
tests_assertions_libinternals_la_CFLAGS = $(libphalloc_la_CFLAGS) $(assertion_flags)
tests_assertions_libinternals_la_LIBTOOLFLAGS = --tag=disable-static
internals_objects = $(tests_assertions_libinternals_la_OBJECTS)

tests_assertions_libphalloc_la_SOURCES =
tests_assertions_libphalloc_la_LDFLAGS = $(libphalloc_la_LDFLAGS) -shared -rpath /nowhere
tests_assertions_libphalloc_la_LIBADD = $(internals_objects)
tests_assertions_libphalloc_la_DEPENDENCIES = $(internals_objects)

test_scripts += tests/assertions/preload_test.sh
