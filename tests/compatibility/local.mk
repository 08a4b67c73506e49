# docs/compatibility.md says what these run.

test_scripts += \
	tests/compatibility/aarch64_test.sh \
	tests/compatibility/applications_test.sh \
	tests/compatibility/stress_test.sh \
	tests/compatibility/suites_test.sh \
	tests/compatibility/symbols_test.sh
EXTRA_DIST += \
	tests/compatibility/confined.sh \
	tests/compatibility/emulate.sh \
	tests/compatibility/exports.txt \
	tests/compatibility/imports.txt \
	tests/compatibility/inputs \
	tests/compatibility/left_out.txt

check_PROGRAMS += tests/compatibility/mixed_load
tests_compatibility_mixed_load_CFLAGS = $(subject_flags)
tests_compatibility_mixed_load_LDFLAGS = $(subject_link)
tests_compatibility_mixed_load_LDADD = $(subject_support)
