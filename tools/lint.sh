# shellcheck shell=bash
# The checks of `./dev lint`. Each installs what it needs and runs at the top of the tree.
: "${root:?}" "${build_dir:?}" "${build_tools:?}"

library_folders=(policies lib shim cli)
code_folders=("${library_folders[@]}" bench examples tests tools)

# with_files EXTENSIONS COMMAND...: runs the command on all code with one of the extensions, A|B.
with_files() {
    find "${code_folders[@]}" -regextype egrep -regex ".*\.($1)" -print0 | sort -z | xargs -0 "${@:2}"
}

lint_format() {
    require clang-format=clang-format
    with_files 'c|h|cc|hh|cpp|hpp' clang-format --dry-run --Werror
}

lint_includes() {
    find "${library_folders[@]}" -name '*.[ch]' -exec tools/check-includes.sh {} +
}

lint_shell() {
    require shellcheck=shellcheck
    with_files sh shellcheck --external-sources dev .ci/run cli/completion/phalloc
}

lint_python() {
    require mypy=mypy python3-matplotlib
    PATH=$PATH:$build_dir/ruff/bin
    if ! command -v ruff >/dev/null; then
        command -v micromamba >/dev/null ||
            die "Debian has no ruff: put it on PATH, for example with 'pipx install ruff'"
        say "installing ruff in $build_dir/ruff"
        quietly micromamba create -y -p "$build_dir/ruff" -c conda-forge ruff
    fi
    with_files py ruff check --quiet
    with_files py ruff format --quiet --diff
    mypy --strict --no-error-summary bench
}

lint_warnings() {
    local configure_options=--enable-werror tree=$build_dir/werror-gcc
    require "${build_tools[@]}" gcc=gcc g++=g++ clang=clang libbenchmark-dev libgc-dev \
        liblmdb-dev libpmemobj-dev libmimalloc-dev
    # Only gcc has warnings that come from its optimiser, and they matter only in what is installed.
    CC=clang CFLAGS=-O0 CXXFLAGS=-O0 build "$build_dir/werror-clang" all bench-programs \
        bench-footprint bench-persistent bench-regions bench/defragment bench/weak/run
    # A first build of the usual tree can be the check.
    # shellcheck disable=SC2034 # for build
    if [[ -e $build_dir/Makefile ]]; then
        configure_options=--disable-static
    else
        tree=$build_dir configure_options=''
    fi
    CC=gcc build "$tree" WERROR=-Werror all
}

lint_tidy() {
    require clang-tidy=clang-tidy g++=g++ libcmocka-dev libbenchmark-dev libgc-dev \
        libcjson-dev liburing-dev liblmdb-dev libpmemobj-dev libmimalloc-dev
    # With its default budget for each function, the static analyser takes a third of CI's time.
    local tidy=(-P "$(nproc)" -I '{}' clang-tidy --quiet '{}' -- -fno-caret-diagnostics
        -D_GNU_SOURCE '-DPACKAGE_VERSION="0"' '-DLIBRARY_FOLDER=""' '-DRELATIVE_LIBRARY_FOLDER=""'
        -I. -Ilib/api -Xclang -analyzer-config -Xclang max-nodes=15000)
    local status=0
    with_files c "${tidy[@]}" -std=gnu11 || status=1
    with_files 'cc|cpp' "${tidy[@]}" -std=gnu++20 -fsized-deallocation || status=1
    return "$status"
}

dev_lint() {
    local check failed=() all=(format includes shell python warnings tidy)
    (($# > 0)) || set -- "${all[@]}"
    cd "$root" || exit
    for check; do
        [[ " ${all[*]} " == *" $check "* ]] || die "unknown check '$check': expected ${all[*]}"
        say "checking $check"
        # Not as a condition, where bash would ignore every failure but the last.
        set +e
        (
            set -e
            "lint_$check"
        )
        # shellcheck disable=SC2181
        (($? == 0)) || failed+=("$check")
        set -e
    done
    ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
    say "lint passed"
}
