#!/usr/bin/env bash
# What a packager does: build the distributed files out of tree with no C++ compiler, and install.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/project/installed.sh
source "$sources/tests/project/installed.sh"

prefix=$scratch/prefix
client=$sources/tests/project/client.c
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
unset MAKEFLAGS MFLAGS CC CXX DESTDIR

install_without_cxx() (
    set -e
    make -s -C "$build" distdir distdir="$scratch/source"
    mkdir "$scratch/bin" "$scratch/build"
    find /usr/bin/ -mindepth 1 -maxdepth 1 ! -name '*++*' -exec ln -st "$scratch/bin" {} +
    PATH=$scratch/bin
    cd "$scratch/build"
    # Every other test has the optimised build.
    ../source/configure --quiet --prefix="$prefix" --disable-dependency-tracking CFLAGS=-O0
    make -s -j"$(nproc)" install
)

# link COMPILER PKG_CONFIG_OPTION [OPTION...]
link() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs ${2:+"$2"} phalloc)
    "$1" -Wall -Wextra -Wpedantic -Werror "${@:3}" "$client" -o client "${flags[@]}"
}

# Options are read, and statistics written, only if start-up and exit came along with malloc.
assert_client_is_served() {
    assert_equal "$(./client)" allocated
    assert_equal "$(PHALLOC_LIMIT=16M PHALLOC_STATS=report.json ./client 2>&-)" refused
    jq -e '.activity.refills > 0' report.json
}

test_exactly_the_public_files_are_installed() {
    assert_equal "$(cd "$prefix" && find . -path ./share/man -prune -o -path ./share/doc -prune -o ! -type d -print | sort | xargs)" "$(echo \
        ./bin/phalloc ./include/phalloc{.h,.hpp,/{allocator,fields,layout}.hpp} \
        ./lib/libphalloc.{a,la,so,so.0,so.0.0.0} \
        ./lib/phalloc/libgc.{la,so,so.1,so.1.0.0} ./lib/pkgconfig/phalloc.pc \
        ./share/{bash-completion/completions/phalloc,fish/vendor_completions.d/phalloc.fish} \
        ./share/zsh/site-functions/_phalloc)"
    assert_equal "$(ls "$prefix/share/man/man1")" "$(ls "$build/cli/man")"
    assert_equal "$(ls "$prefix/share/doc/phalloc")" "$(ls "$sources/docs")"
}

test_the_command_works_in_place_and_after_a_move() {
    assert_installation_works "$prefix"
    cp -a "$prefix" moved
    assert_installation_works "$PWD/moved"
}

# example LANGUAGE: that block of the manual.
example() {
    sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{//!p}" "$sources/docs/install.md"
}

test_the_cmake_example_links_phalloc() {
    example cmake >CMakeLists.txt
    cp "$client" program.c
    PKG_CONFIG_PATH='' cmake -DCMAKE_PREFIX_PATH="$prefix" .
    cmake --build .
    mv program client
    assert_client_is_served
}

test_the_systemd_example_is_a_sound_unit() {
    { example ini && echo "ExecStart=$prefix/bin/phalloc run -- true"; } >example.service
    grep Environment example.service
    systemd-analyze verify --man=no ./example.service >complaints 2>&1
    assert_equal "$(grep example.service complaints || true)" ''
}

test_the_debian_package_has_this_version() {
    assert_matches "$(<"$scratch/source/debian/changelog")" "phalloc ($(pkg-config --modversion phalloc)) *"
}

test_a_c_program_links_the_shared_library() {
    link cc '' -std=c99 -Wl,-rpath,"$prefix/lib"
    assert_matches "$(ldd client)" "*$prefix/lib/libphalloc.so.0*"
    assert_client_is_served
}

test_a_cxx_program_links_the_shared_library() {
    link c++ '' -x c++ -std=c++11 -Wl,-rpath,"$prefix/lib"
    assert_equal "$(./client)" "$(pkg-config --modversion phalloc) 1"
}

test_a_static_program_links_the_archive() {
    link cc --static -static
    assert_client_is_served
}

test_naming_the_archive_is_enough() {
    cc -I"$prefix/include" "$client" "$prefix/lib/libphalloc.a" -o client
    assert_client_is_served
}

test_libgc_is_replaced_through_the_library_path_alone() {
    export LD_LIBRARY_PATH=$prefix/lib/phalloc
    assert_matches "$(ldd "$build/tests/libgc/contract")" "*=> $prefix/lib/libphalloc.so.0 *"
    (($("$build/tests/libgc/contract" phalloc cycles) > 0))
    # Under a prefix that the loader knows, libtool adds no run path and this is the only one.
    objdump -p "$LD_LIBRARY_PATH/libgc.so.1" | grep 'PATH.*[$]ORIGIN/[.][.]$'
}

install_without_cxx >"$scratch/log" 2>&1
[[ -e $PKG_CONFIG_PATH/phalloc.pc ]] || fail "$(<"$scratch/log")" || exit
run_tests "$@"
