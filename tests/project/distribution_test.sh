#!/usr/bin/env bash
# The three ways to install, each outside the checkout. It builds twice, and needs the results of
# `./dev dist`, so only `./dev distcheck` runs it.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/project/installed.sh
source "$sources/tests/project/installed.sh"

version=$(pkg-config --modversion "$build/phalloc.pc")
package=$build/phalloc_${version}_$(dpkg --print-architecture).deb
unset MAKEFLAGS MFLAGS DESTDIR

# install_from DIRECTORY: which is gone before the result is tried.
install_from() {
    (cd "$1" && ./configure --quiet --prefix="$OLDPWD/prefix" && make -s -j"$(nproc)" install) >log
    rm -rf "$1"
    assert_installation_works "$PWD/prefix"
}

test_the_tarball() {
    tar -xf "$build/phalloc-$version.tar.gz"
    install_from "phalloc-$version"
}

test_a_clone() {
    git clone --quiet "file://$sources" clone
    autoreconf --install clone
    install_from clone
}

test_the_package() {
    lintian --fail-on error,warning --suppress-tags bogus-mail-host,bogus-mail-host-in-debian-changelog "$package"
    dpkg-deb --extract "$package" root
    assert_installation_works "$PWD/root/usr"
}

# For dpkg itself, in a mount namespace where what it changes is a layer that is thrown away.
install_and_remove() {
    mount -t tmpfs none layers
    for folder in etc usr var; do
        mkdir "layers/$folder"{,.work}
        mount -t overlay -o "lowerdir=/$folder,upperdir=layers/$folder,workdir=layers/$folder.work" none "/$folder"
    done
    dpkg --install "$1"
    assert_installation_works /usr
    assert_matches "$(LD_PRELOAD=libphalloc.so cat /proc/self/maps)" '*/libphalloc.so.0.0.0*'
    dpkg --purge phalloc
    [[ ! -e /usr/bin/phalloc ]]
}

test_the_package_under_dpkg() {
    { ((EUID == 0)) && grep -qw overlay /proc/filesystems && unshare --mount true; } ||
        skip 'this needs root, overlayfs and a mount namespace'
    mkdir layers
    unshare --mount bash -ec "$(declare -f); install_and_remove \"\$0\"" "$package"
}

run_tests "$@"
