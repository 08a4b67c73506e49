test_scripts += tests/cli/command_test.sh
