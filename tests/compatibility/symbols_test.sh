#!/usr/bin/env bash
# What the shared library adds to every process, and asks of it. A new export can displace a
# program's own function, and a new import may allocate or be missing from an older glibc.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

# listed exports|imports
listed() {
    grep '^\w' "$sources/tests/compatibility/$1.txt" | xargs -n 1 | sort
}

# symbols exports|imports: prints their names without versions.
symbols() {
    readelf --dyn-syms --wide "$library" | awk -v wanted="$1" '
        $5 ~ /^(GLOBAL|WEAK|UNIQUE)$/ && ($7 == "UND" ? "imports" : "exports") == wanted {
            sub(/@.*/, "", $8)
            print $8
        }' | sort
}

test_exactly_the_listed_symbols_are_exported() {
    grep -oP '^\w.*\b\Kphalloc_\w+(?=\()' "$sources/lib/api/phalloc.h" >declared
    diff <(listed exports | sort - declared) <(symbols exports)
}

# Which of them are used depends on the compiler and its options.
test_only_listed_symbols_are_imported() {
    symbols imports >actual
    [[ -s actual ]]
    assert_equal "$(listed imports | comm -13 - actual)" ''
}

test_only_libc_and_its_loader_are_needed() {
    assert_equal "$(readelf --dynamic "$library" | awk '/NEEDED/ && !/ld-linux/ { print $NF }')" \
        '[libc.so.6]'
}

run_tests "$@"
