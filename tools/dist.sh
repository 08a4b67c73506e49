# shellcheck shell=bash
# Releases, for ./dev.
: "${root:?}" "${build_dir:?}" "${build_tools:?}"

dev_dist() (
    require "${build_tools[@]}" build-essential debhelper
    build "$build_dir" dist
    local name work
    name=phalloc-$(sed -n 's/^Version: //p' "$build_dir/phalloc.pc")
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT

    say "building the Debian package"
    tar -xf "$build_dir/$name.tar.gz" -C "$work"
    cd "$work/$name" || exit
    quietly dpkg-buildpackage --build=binary --no-sign
    mv "$work"/*.deb "$build_dir"
    say "made $(echo "$build_dir/$name.tar.gz" "$build_dir/${name/-/_}"_*.deb)"
)

dev_distcheck() {
    require_for_tests
    require lintian=lintian
    dev_dist
    cd "$build_dir" || exit
    "$root/tests/project/distribution_test.sh"
    make -s -j"$(nproc)" distcheck ${1+"TESTS=$*"} </dev/null
}
