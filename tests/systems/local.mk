# Other systems. systems.txt lists them, and tools/systems.sh is `./dev systems`.

test_scripts += tests/systems/quick_test.sh
check_PROGRAMS += tests/systems/container
tests_systems_container_CFLAGS = $(WARNINGS)

EXTRA_DIST += \
	tests/systems/enter.sh \
	tests/systems/init.sh \
	tests/systems/inside.sh \
	tests/systems/left_out.txt \
	tests/systems/run.sh \
	tests/systems/systems.txt \
	tests/systems/table.sh \
	tests/systems/test.sh

# What `./dev systems` builds.
system_folders = examples/% tests/api/% tests/cli/% tests/gc/% tests/libgc/% tests/persist/% \
	tests/shim/% tests/systems/%
.PHONY: system-programs list-tests
system-programs: all $(filter $(system_folders),$(check_PROGRAMS) $(check_LTLIBRARIES))

list-tests:
	@echo $(TESTS:tests/%=%)
