command_scripts = tests/cli/command_test.sh tests/cli/compare_test.sh tests/cli/doctor_test.sh \
	tests/cli/heap_test.sh tests/cli/run_test.sh tests/cli/shells_test.sh tests/cli/undo_test.sh
command_units = tests/cli/comparison_test tests/cli/noise_test tests/cli/process_tree_test \
	tests/cli/timeline_test

if COMMAND
check_PROGRAMS += $(command_units) tests/cli/confine tests/cli/hidden tests/cli/sample
TESTS += $(command_scripts) $(command_units)
endif
command_unit_libraries = cli/libcommands.a $(command_libraries) -lcmocka
tests_cli_comparison_test_LDADD = $(command_unit_libraries)
tests_cli_noise_test_LDADD = $(command_unit_libraries)
tests_cli_process_tree_test_LDADD = $(command_unit_libraries)
tests_cli_timeline_test_LDADD = $(command_unit_libraries)
tests_cli_hidden_CFLAGS = $(subject_flags)
tests_cli_hidden_LDFLAGS = -no-install
tests_cli_hidden_LDADD = libphalloc.la
tests_cli_sample_CFLAGS = $(subject_flags)
tests_cli_sample_LDFLAGS = -no-install
tests_cli_sample_LDADD = libphalloc.la
EXTRA_DIST += $(command_scripts) tests/cli/type.py
