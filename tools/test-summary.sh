#!/usr/bin/env bash
# test-summary.sh DIRECTORY
# After `make check`: prints the logs of the test programs that failed, lists the cases that were
# skipped, and counts all cases. Fails if any case did, or if none passed.
set -euo pipefail
shopt -s globstar nullglob

passed=0 failed=0 skipped=()

# cases RESULT LOG: cmocka lists a case that did not pass twice, and adds a count in the same form.
cases() {
    awk -v result="$1" '
        /^\[ *[A-Z]+ *\] / && !/test\(s\)/ && $0 ~ "^. *" result && !seen[$0]++ { count++ }
        END { print count + 0 }' "$2"
}

# skips LOG: the cases that were skipped, each with any reason that it gave.
skips() {
    awk '/^\[ RUN      \]/ { reason = "" }
        sub(/^skipped: /, "") { reason = " (" $0 ")" }
        !/test\(s\)/ && sub(/^\[  SKIPPED \] /, "") && !seen[$0]++ { print $0 reason }' "$1"
}

for record in "$1"/**/*.trs; do
    log=${record%.trs}.log
    program=${record#"$1"/}
    ok=$(cases OK "$log") bad=0
    mapfile -t left_out < <(skips "$log")
    # A program that crashes, or lists no cases, counts as one.
    case $(sed -n 's/^:global-test-result: //p' "$record") in
    PASS) ((ok + ${#left_out[@]} > 0)) || ok=1 ;;
    SKIP) left_out+=("every case$(sed -n '/^skipped: /{s/^skipped: \(.*\)/ (\1)/p;q}' "$log")") ;;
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
    passed=$((passed + ok)) failed=$((failed + bad))
    for case in "${left_out[@]}"; do
        skipped+=("${program%.trs}: $case")
    done
done

((${#skipped[@]} == 0)) || printf 'skipped %s\n' "${skipped[@]}"
echo "$passed passed, $failed failed, ${#skipped[@]} skipped"
((failed == 0 && passed > 0))
