test_scripts += tests/programs/programs_test.sh
EXTRA_DIST += tests/programs/inputs
