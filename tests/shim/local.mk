# Black-box tests of the library; scenario.h explains them. `tests/shim/run WORD` runs a selection.

TESTS += tests/shim/run
check_PROGRAMS += tests/shim/run
tests_shim_run_CFLAGS = $(WARNINGS)
tests_shim_run_LDADD = -lcmocka

# Without -fno-builtin the compiler would remove calls, or assume the very things that are tested.
subject_flags = -fno-builtin -Wall -Wextra
subject_cxx_flags = $(subject_flags) -std=gnu++17 -fsized-deallocation
subject_link = -no-install -pthread -export-dynamic -Wl,-z,now
subject_support = tests/shim/libsupport.la

check_LTLIBRARIES += tests/shim/libsupport.la
tests_shim_libsupport_la_SOURCES = tests/shim/scenario.c tests/shim/scenario.h \
	tests/shim/support.c tests/shim/support.h
tests_shim_libsupport_la_CFLAGS = $(subject_flags)

# Subjects that run with and without LD_PRELOAD.

contract_sources = tests/shim/contract.c tests/shim/statistics.c
plugin_sources = tests/shim/plugins.c tests/shim/loading.c
operator_sources = tests/shim/operators.cc tests/shim/operator_forms.hh

check_PROGRAMS += tests/shim/plain
tests_shim_plain_SOURCES = $(contract_sources) tests/shim/library.c tests/shim/foreign.c \
	$(plugin_sources) tests/shim/start_and_end.c tests/shim/fork.c tests/shim/limits.c \
	tests/shim/sandbox.c tests/shim/growth.c tests/shim/misuse.c tests/shim/heap_limit.c
tests_shim_plain_CFLAGS = $(subject_flags)
tests_shim_plain_LDFLAGS = $(subject_link)
tests_shim_plain_LDADD = $(subject_support)

check_PROGRAMS += tests/shim/plugin_host
tests_shim_plugin_host_SOURCES = tests/shim/plugin_host.c tests/shim/loading.c
tests_shim_plugin_host_CFLAGS = $(subject_flags)
tests_shim_plugin_host_LDFLAGS = $(subject_link)
tests_shim_plugin_host_LDADD = $(subject_support)

check_PROGRAMS += tests/shim/contract_no_pie
tests_shim_contract_no_pie_SOURCES = $(contract_sources)
tests_shim_contract_no_pie_CFLAGS = $(subject_flags) -fno-pie
tests_shim_contract_no_pie_LDFLAGS = $(subject_link) -no-pie
tests_shim_contract_no_pie_LDADD = $(subject_support)

check_PROGRAMS += tests/shim/operators
tests_shim_operators_SOURCES = $(operator_sources)
tests_shim_operators_CXXFLAGS = $(subject_cxx_flags)
tests_shim_operators_LDFLAGS = $(subject_link)
tests_shim_operators_LDADD = $(subject_support)

check_PROGRAMS += tests/shim/operators_no_pie
tests_shim_operators_no_pie_SOURCES = $(operator_sources)
tests_shim_operators_no_pie_CXXFLAGS = $(subject_cxx_flags) -fno-pie
tests_shim_operators_no_pie_LDFLAGS = $(subject_link) -no-pie
tests_shim_operators_no_pie_LDADD = $(subject_support)

check_PROGRAMS += tests/shim/own_malloc
tests_shim_own_malloc_SOURCES = tests/shim/own_malloc.cc
tests_shim_own_malloc_CXXFLAGS = $(subject_cxx_flags)
tests_shim_own_malloc_LDFLAGS = $(subject_link)
tests_shim_own_malloc_LDADD = $(subject_support)

check_PROGRAMS += tests/shim/wrapped_malloc
tests_shim_wrapped_malloc_SOURCES = tests/shim/wrapped_malloc.cc
tests_shim_wrapped_malloc_CXXFLAGS = $(subject_cxx_flags)
tests_shim_wrapped_malloc_LDFLAGS = $(subject_link)
tests_shim_wrapped_malloc_LDADD = $(subject_support)

check_PROGRAMS += tests/shim/own_new
tests_shim_own_new_SOURCES = tests/shim/own_new.cc
tests_shim_own_new_CXXFLAGS = $(subject_cxx_flags)
tests_shim_own_new_LDFLAGS = $(subject_link)
tests_shim_own_new_LDADD = $(subject_support)

# Subjects linked with the shared library, with the static one, and with no shared library at all.

check_PROGRAMS += tests/shim/contract_shared
tests_shim_contract_shared_SOURCES = $(contract_sources) $(plugin_sources)
tests_shim_contract_shared_CFLAGS = $(subject_flags)
tests_shim_contract_shared_LDFLAGS = $(subject_link)
tests_shim_contract_shared_LDADD = $(subject_support) libphalloc.la

check_PROGRAMS += tests/shim/contract_archive
tests_shim_contract_archive_SOURCES = $(contract_sources) $(plugin_sources) tests/shim/setuid.c
tests_shim_contract_archive_CFLAGS = $(subject_flags)
tests_shim_contract_archive_LDFLAGS = $(subject_link) -static
tests_shim_contract_archive_LDADD = $(subject_support) libphalloc.la

check_PROGRAMS += tests/shim/contract_static
tests_shim_contract_static_SOURCES = $(contract_sources) tests/shim/setuid.c
tests_shim_contract_static_CFLAGS = $(subject_flags)
tests_shim_contract_static_LDFLAGS = -no-install -pthread -all-static
tests_shim_contract_static_LDADD = $(subject_support) libphalloc.la

check_PROGRAMS += tests/shim/operators_shared
tests_shim_operators_shared_SOURCES = $(operator_sources)
tests_shim_operators_shared_CXXFLAGS = $(subject_cxx_flags)
tests_shim_operators_shared_LDFLAGS = $(subject_link)
tests_shim_operators_shared_LDADD = $(subject_support) libphalloc.la

check_PROGRAMS += tests/shim/operators_archive
tests_shim_operators_archive_SOURCES = $(operator_sources)
tests_shim_operators_archive_CXXFLAGS = $(subject_cxx_flags) -DARCHIVE
tests_shim_operators_archive_LDFLAGS = $(subject_link) -static
tests_shim_operators_archive_LDADD = $(subject_support) libphalloc.la

check_PROGRAMS += tests/shim/operators_static
tests_shim_operators_static_SOURCES = $(operator_sources)
tests_shim_operators_static_CXXFLAGS = $(subject_cxx_flags) -DARCHIVE
tests_shim_operators_static_LDFLAGS = -no-install -pthread -all-static
tests_shim_operators_static_LDADD = $(subject_support) libphalloc.la

check_PROGRAMS += tests/shim/own_new_archive
tests_shim_own_new_archive_SOURCES = tests/shim/own_new.cc
tests_shim_own_new_archive_CXXFLAGS = $(subject_cxx_flags) -DARCHIVE
tests_shim_own_new_archive_LDFLAGS = $(subject_link) -static
tests_shim_own_new_archive_LDADD = $(subject_support) libphalloc.la

# Modules. libtool builds a shared object only if it is told where that would be installed.

module_link = -module -shared -avoid-version -rpath /nowhere
EXTRA_DIST += tests/shim/modules/modules.h

check_LTLIBRARIES += tests/shim/modules/early.la
tests_shim_modules_early_la_CFLAGS = $(subject_flags)
tests_shim_modules_early_la_LDFLAGS = $(module_link) -Wl,-z,initfirst

check_LTLIBRARIES += tests/shim/modules/meddler.la
tests_shim_modules_meddler_la_CFLAGS = $(subject_flags)
tests_shim_modules_meddler_la_LDFLAGS = $(module_link)

check_LTLIBRARIES += tests/shim/modules/other_allocator.la
tests_shim_modules_other_allocator_la_CFLAGS = $(subject_flags)
tests_shim_modules_other_allocator_la_LDFLAGS = $(module_link)

check_LTLIBRARIES += tests/shim/modules/plugin.la
tests_shim_modules_plugin_la_CFLAGS = $(subject_flags)
tests_shim_modules_plugin_la_LDFLAGS = $(module_link) -Wl,-rpath,'$$ORIGIN'

check_LTLIBRARIES += tests/shim/modules/operators.la
tests_shim_modules_operators_la_SOURCES = $(operator_sources)
tests_shim_modules_operators_la_CXXFLAGS = $(subject_cxx_flags)
tests_shim_modules_operators_la_LDFLAGS = $(module_link)
