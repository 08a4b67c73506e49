test_scripts += tests/bench/stalls_test.sh
EXTRA_DIST += tests/bench/verdicts.py
