# Scripts on tests/harness.sh.
test_scripts =

include tests/assertions/local.mk

# A test of internal functions links an archive, where they can still be reached.
internals_link = -static
internals_libraries = tests/assertions/libinternals.la -lcmocka -lpthread

include tests/policies/local.mk
include tests/os/local.mk
include tests/base/local.mk
include tests/heap/local.mk
include tests/fuzz/local.mk
include tests/observe/local.mk
include tests/api/local.mk
include tests/shim/local.mk
include tests/budgets/local.mk
include tests/gc/local.mk
include tests/gc/scope/local.mk
include tests/types/local.mk
include tests/persist/local.mk
include tests/replicate/local.mk
include tests/cxx/local.mk
include tests/regions/local.mk
include tests/libgc/local.mk
include tests/cli/local.mk
include tests/project/local.mk
include tests/programs/local.mk
include tests/compatibility/local.mk
include tests/systems/local.mk
include tests/bench/local.mk

TEST_EXTENSIONS = .sh
TESTS += $(test_scripts)
EXTRA_DIST += $(test_scripts) tests/capture.h tests/compare.sh tests/harness.sh tests/left_out.h
