#!/usr/bin/env bash
# check-includes.sh FILE...
# Checks the layers of docs/design.md: a file includes only from its own folder and from folders of
# a lower rank, and names them from the top of the tree. Paths are relative to the top too.
set -euo pipefail

# The lowest first. Folders that a comma joins share a rank, and neither includes the other.
layers=(
    policies 'policies/heap,policies/gc,policies/persist'
    lib/os/core lib/os/file lib/os/process lib/os/vm 'lib/os/kernel_roots,lib/os/stop'
    lib/base
    lib/heap/space lib/heap/span lib/heap/reclaim lib/heap/thread 'lib/heap,lib/unwind'
    'lib/mark,lib/observe'
    'lib/compact,lib/gc/probation,lib/gc/weak' lib/gc/move lib/gc/mode lib/gc
    'lib/leaks,lib/persist/pager' lib/persist/heap lib/persist/commit
    'lib/persist/collect,lib/persist/replicate'
    lib/persist
    lib/api
    shim/common 'shim/libc,shim/cxx,shim/libgc'
    cli/common 'cli/compare,cli/doctor,cli/heap,cli/options,cli/report,cli/run' cli
)

awk -v order="${layers[*]}" '
    function folder(path) {
        sub(/\/?[^\/]*$/, "", path)
        return path
    }
    function complain(problem) {
        print FILENAME ":" FNR ": " problem
        failed = 1
    }
    BEGIN {
        count = split(order, layers, " ")
        for (layer = 1; layer <= count; layer++) {
            split(layers[layer], siblings, ",")
            for (sibling in siblings)
                rank[siblings[sibling]] = layer
        }
    }
    /^[ \t]*#[ \t]*include[ \t]*"/ {
        split($0, parts, "\"")
        from = folder(FILENAME)
        to = folder(parts[2])
        if (!(from in rank))
            complain(from " has no place among the layers")
        else if (!(to in rank))
            complain(parts[2] " is not in a layer, or not named from the top of the tree")
        else if (from != to && rank[to] >= rank[from])
            complain(from " may not include from " to)
        else if (from == "lib/persist/pager" && to ~ /^lib\/(heap|mark|gc)/)
            complain("the pager must know nothing of blocks")
        else if (from ~ /^cli/ && to ~ /^lib\/persist/ && parts[2] != "lib/persist/tool.h")
            complain("the command reaches heap files only through lib/persist/tool.h")
    }
    END { exit failed }' "$@"
