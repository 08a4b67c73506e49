# Regions through phalloc.h. tests/heap/region_test.c has what needs the heap's insides.

test_scripts += tests/regions/modes_test.sh
TESTS += tests/regions/api_test
check_PROGRAMS += tests/regions/api_test tests/regions/model

tests_regions_api_test_CFLAGS = -std=gnu11 $(WARNINGS) -fno-builtin
tests_regions_api_test_LDFLAGS = -no-install
tests_regions_api_test_LDADD = libphalloc.la -lcmocka -lpthread

tests_regions_model_CFLAGS = -std=gnu11 $(WARNINGS) -fno-builtin
tests_regions_model_LDFLAGS = -no-install
tests_regions_model_LDADD = libphalloc.la -lpthread
