#!/usr/bin/env bash
# Keeps arrays, functions and traps alive among expansions, subshells and pipes.
declare -A stock
declare -a journal
trap 'echo "${#journal[@]} entries, the last ${journal[-1]}"' EXIT

restock() {
    local name=part-$(($1 * 7919 % 1009)) padded
    printf -v padded '%0300d' "$1"
    stock[$name]+=" ${padded/00/o}"
    if [[ $name =~ ^part-([0-9]*)7$ ]]; then
        journal+=("${name^^}:${BASH_REMATCH[1]}")
        unset "stock[$name]"
    fi
}

for ((round = 0; round < 8; round++)); do
    eval "total_$round() { echo \"round $round: \${#stock[@]} parts\"; }"
    for ((number = 0; number < 500; number++)); do
        restock $((round * 500 + number))
    done
    while read -r line; do
        journal+=("$line")
    done < <("total_$((round / 2))")
done
for name in "${!stock[@]}"; do
    echo "$name${stock[$name]}"
done
printf '%s\n' "${journal[@]}"
