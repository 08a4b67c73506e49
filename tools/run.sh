#!/usr/bin/env bash
# run.sh LIBRARY PROGRAM [ARGUMENT...]
# Runs a program under the library and exits as it does, after a summary on standard error.
set -euo pipefail

library=$1
shift
if ! program=$(type -P -- "$1"); then
    echo "dev: $1: no such program" >&2
    exit 127
fi
preload="LD_PRELOAD=$library${LD_PRELOAD:+ $LD_PRELOAD}"

# The user wants the full report, which leaves none to summarise.
[[ -z ${PHALLOC_STATS-} ]] || exec env "$preload" "$@"

reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT

why_no_report() {
    local magic
    IFS= read -rn 4 magic <"$program" || true
    if [[ -u $program || -g $program ]] && [[ ! -O $program || ! -G $program ]]; then
        echo "did not serve $1: the loader ignores LD_PRELOAD in a setuid or setgid program"
    elif [[ $magic == $'\177ELF' && $(env "$preload" ldd "$program" 2>&1) != *"$library ("* ]]; then
        echo "did not serve $1: it is linked statically, or for another architecture"
    else
        echo "has no summary of $1, which ended by a signal or by _exit, as some shells do"
    fi
}

summarise() {
    awk -v program="$1" '
        function size(bytes) {
            return bytes < 2^20 ? sprintf("%d KiB", bytes / 2^10) : sprintf("%.1f MiB", bytes / 2^20)
        }
        { total[$1] += $2 }
        END {
            if (ARGC > 2)
                program = program " (totals of " ARGC - 1 " processes)"
            if (total["activity.refills"] + total["activity.large_allocations"] == 0) {
                print "did not serve " program ": it allocated nothing, or has a malloc of its own"
                exit
            }
            printf "served %s: %.0f cache refills, %.0f large blocks, %s returned to the system\n",
                program, total["activity.refills"], total["activity.large_allocations"],
                size(total["system.released_bytes"])
            printf "  at exit: %s live in %.0f blocks, %s resident (PHALLOC_STATS=stderr shows more)\n",
                size(total["heap.allocated_bytes"]), total["heap.allocated_blocks"],
                size(total["heap.resident_bytes"])
            if (total["gc.cycles"] > 0)
                printf "  %.0f collection cycles reclaimed %s\n",
                    total["gc.cycles"], size(total["gc.reclaimed_bytes"])
        }' "$reports"/*
}

# The program runs in the background so that signals sent to this script can be passed on. Those
# from the keyboard reach it directly, once env has undone the shell's ignoring of them.
for signal in TERM HUP USR1 USR2; do
    # shellcheck disable=SC2064 # each trap names its own signal
    trap "interrupted=1; kill -s $signal \$! 2>/dev/null || true" "$signal"
done
trap '' INT QUIT
env --default-signal=INT,QUIT "$preload" "PHALLOC_STATS=$reports/%p" "$@" <&0 &
child=$!
interrupted=1
while ((interrupted)); do
    interrupted=0 status=0
    wait "$child" || status=$?
done

set +e
if [[ -e $reports/$child ]]; then
    summary=$(summarise "$1")
elif compgen -G "$reports/*" >/dev/null; then
    summary=$(summarise "what $1 started")
else
    summary=$(why_no_report "$1")
fi
echo "phalloc $summary" >&2
exit "$status"
