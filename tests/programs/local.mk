test_scripts += tests/programs/programs_test.sh
EXTRA_DIST += tests/programs/inputs

check_LTLIBRARIES += tests/programs/compactor.la
tests_programs_compactor_la_LDFLAGS = $(module_link)
