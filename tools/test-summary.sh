#!/usr/bin/env bash
# test-summary.sh DIRECTORY
# After `make check`: prints the logs of the test programs that failed, then counts their cases.
# Fails if any case did, or if there was none.
set -euo pipefail
shopt -s globstar nullglob

passed=0 failed=0 skipped=0

# cases RESULT LOG: cmocka lists a case that did not pass twice, and adds a count in the same form.
cases() {
    awk -v result="$1" '
        /^\[ *[A-Z]+ *\] / && !/test\(s\)/ && $0 ~ "^. *" result && !seen[$0]++ { count++ }
        END { print count + 0 }' "$2"
}

for record in "$1"/**/*.trs; do
    log=${record%.trs}.log
    ok=$(cases OK "$log") bad=0 skips=$(cases SKIPPED "$log")
    # A program that crashes, or lists no cases, counts as one.
    case $(sed -n 's/^:global-test-result: //p' "$record") in
    PASS) ((ok + skips > 0)) || ok=1 ;;
    SKIP) ((skips > 0)) || skips=1 ;;
    *)
        bad=$(cases FAILED "$log")
        ((bad > 0)) || bad=1
        echo "==== $log"
        # Leave out the cases that passed in silence.
        awk '/^\[ RUN      \]/ { start = $0 "\n"; next }
            !/^\[       OK \]/ || !start { print start $0 }
            { start = "" }' "$log"
        ;;
    esac
    passed=$((passed + ok)) failed=$((failed + bad)) skipped=$((skipped + skips))
done

((skipped == 0)) || echo "$skipped skipped"
echo "$passed passed, $failed failed"
((failed == 0 && passed > 0))
