command_scripts = tests/cli/command_test.sh tests/cli/compare_test.sh tests/cli/doctor_test.sh \
	tests/cli/heap_test.sh tests/cli/run_test.sh tests/cli/shells_test.sh tests/cli/undo_test.sh

if COMMAND
check_PROGRAMS += tests/cli/noise_test tests/cli/confine tests/cli/hidden tests/cli/sample
TESTS += $(command_scripts) tests/cli/noise_test
endif
tests_cli_noise_test_LDADD = cli/libcommands.a -ljansson -lcmocka
tests_cli_hidden_CFLAGS = $(subject_flags)
tests_cli_hidden_LDFLAGS = -no-install
tests_cli_hidden_LDADD = libphalloc.la
tests_cli_sample_CFLAGS = $(subject_flags)
tests_cli_sample_LDFLAGS = -no-install
tests_cli_sample_LDADD = libphalloc.la
EXTRA_DIST += $(command_scripts) tests/cli/type.py
