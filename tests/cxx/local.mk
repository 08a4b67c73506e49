# phalloc.hpp and its example. C++ is slow to compile, and more so to optimise.
test_scripts += tests/cxx/header_test.sh tests/cxx/server_test.sh
check_PROGRAMS += tests/cxx/subject examples/server
EXTRA_DIST += tests/cxx/client.py

cxx_flags = -std=c++17 -Wall -Wextra -Wconversion -Wshadow -Wpedantic $(WERROR)
tests/cxx/%.o examples/%.o: CXXFLAGS += -O0 -g1

tests_cxx_subject_SOURCES = tests/cxx/subject.cc
tests_cxx_subject_CXXFLAGS = $(cxx_flags)
tests_cxx_subject_LDFLAGS = -no-install -pthread
tests_cxx_subject_LDADD = libphalloc.la
examples_server_SOURCES = examples/server.cc
examples_server_CXXFLAGS = $(cxx_flags)
examples_server_LDFLAGS = -no-install -pthread
examples_server_LDADD = libphalloc.la

# Heaps under Valgrind and the sanitizers.
test_scripts += tests/debugging/tools_test.sh
EXTRA_DIST += tests/debugging/subject.c
