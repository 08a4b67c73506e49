test_scripts += tests/project/install_test.sh tests/project/tools_test.sh
EXTRA_DIST += tests/project/client.c tests/project/distribution_test.sh tests/project/installed.sh
