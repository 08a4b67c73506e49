# shellcheck shell=bash
# What must hold of an installation, however it was made.

# assert_installation_works PREFIX
assert_installation_works() {
    local PATH=$1/bin:$PATH
    assert_matches "$(phalloc run cat /proc/self/maps)" "* $1/lib*/libphalloc.so.0.0.0*"
    assert_status 3 phalloc run --stats-file report.json -- perl -e 'exit 3'
    jq -e '.activity.refills > 0' report.json
    PHALLOC_GC_MIN=1M phalloc run --gc --stats-file report.json -- perl -e '@list = 1 .. 500000'
    jq -e '.gc.cycles > 0' report.json
    phalloc doctor
    assert_matches "$(phalloc compare --runs 1 --only glibc true)" '*phalloc *glibc *'
    assert_matches "$(mandoc "$1"/share/man/man1/phalloc-run.1*)" '*Run a program with phalloc*'
}
