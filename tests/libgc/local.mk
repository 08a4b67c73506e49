check_PROGRAMS += tests/libgc/contract
tests_libgc_contract_SOURCES = tests/libgc/contract.c tests/libgc/contract.h tests/libgc/blocks.c \
	tests/libgc/callbacks.c tests/libgc/kinds.c tests/libgc/lifetimes.c tests/libgc/roots.c \
	tests/libgc/threads.c
# Without PIE, it has copy relocations on every processor.
tests_libgc_contract_CFLAGS = -Wall -Wextra -fno-pie
tests_libgc_contract_LDFLAGS = -no-install -no-pie -pthread -Wl,-z,now
tests_libgc_contract_LDADD = -lgc -lcmocka -ldl

test_scripts += tests/libgc/clients_test.sh tests/libgc/libgc_test.sh
EXTRA_DIST += tests/libgc/inputs
