command_scripts = tests/cli/command_test.sh tests/cli/compare_test.sh tests/cli/doctor_test.sh \
	tests/cli/run_test.sh tests/cli/shells_test.sh

if COMMAND
check_PROGRAMS += tests/cli/noise_test tests/cli/confine
TESTS += $(command_scripts) tests/cli/noise_test
endif
tests_cli_noise_test_LDADD = cli/libcommands.a -ljansson -lcmocka
EXTRA_DIST += $(command_scripts) tests/cli/type.py
