#!/usr/bin/env bash
# check-includes.sh FILE...
# Checks the layers of docs/design.md: a file includes only from its own folder and from folders of
# a lower rank, and names them from the top of the tree. Paths are relative to the top too.
set -euo pipefail

awk '
    function folder(path) {
        sub(/\/?[^\/]*$/, "", path)
        return path
    }
    function complain(problem) {
        print FILENAME ":" FNR ": " problem
        failed = 1
    }
    BEGIN {
        # Folders that share a rank are siblings: neither includes the other.
        count = split("policies lib/os lib/base lib/heap lib/trace lib/gc,lib/persist,lib/observe " \
                      "lib/api shim shim/libgc cli", layers, " ")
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
    }
    END { exit failed }' "$@"
