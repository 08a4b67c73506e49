# shellcheck shell=bash
# `./dev systems`: fetches and builds what the systems of tests/systems need, and runs their tests.
: "${root:?}" "${build_dir:?}"
# shellcheck source=tests/systems/table.sh
source "$root/tests/systems/table.sh"

# shellcheck disable=SC2034 # for ./dev test
quick_systems_needs=(runsc=runsc fuse-overlayfs=fuse-overlayfs bindfs=bindfs)

debian_packages=(gcc g++ make libc6-dev libcmocka-dev libcjson-dev libjansson-dev zlib1g-dev
    libgc-dev liburing-dev libxxhash-dev bindfs binutils fuse3 gawk git jq libxml2-utils lua5.4 nodejs procps
    python3 sqlite3 strace valgrind w3m xz-utils z3)
linux_modules=(virtio_pci virtio_blk 9pnet_virtio 9p overlay fuse crc32c ext4 xfs btrfs)

# unpack SUITE DIRECTORY MMDEBSTRAP_OPTION...: fetches as this machine's apt does, from its mirror.
unpack() {
    local mirror apart=()
    # For root, mmdebstrap would mount /proc and /dev where every process sees them.
    ((EUID != 0)) || apart=(unshare --mount)
    # shellcheck disable=SC2016 # the dollar is apt's
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | sed 1q)
    [[ -n $mirror ]] || die "apt knows no mirror of Debian; does it need 'apt-get update'?"
    apt-config dump --no-empty Acquire | grep -v IndexTargets >"$2/apt.conf"
    quietly "${apart[@]}" mmdebstrap --aptopt="$2/apt.conf" "${@:3}" "$1" "$2/root.tar" \
        "deb $mirror $1 main"
    tar -C "$2" --exclude=./dev -xf "$2/root.tar"
    rm "$2/root.tar"
}

# make_debian DIRECTORY
make_debian() {
    unpack "${system[debian]}" "$1" --variant=apt --include="${debian_packages[*]}"
}

# make_linux DIRECTORY: the kernel, and an initramfs with busybox and the modules in their order.
make_linux() {
    local release module count=100 tree=$1/tree
    mkdir -p "$tree" "$1"/image/{bin,modules}
    unpack "${system[linux]#*:}" "$tree" --variant=extract --include=linux-image-amd64
    mv "$tree"/boot/vmlinuz-* "$1/vmlinuz"
    [[ ! -d $tree/usr/lib/modules ]] || tree+=/usr
    release=$(ls "$tree/lib/modules")
    quietly /sbin/depmod -b "$tree" "$release"
    for module in $(/sbin/modprobe -C /dev/null -d "$tree" -S "$release" -aD "${linux_modules[@]}" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
        xz -dcf "$module" >"$1/image/modules/$count.ko"
        count=$((count + 1))
    done
    cp /bin/busybox "$1/image/bin"
    (cd "$1/image" && find . | cpio --quiet -o -H newc) >"$1/initramfs"
    rm -r "$1/tree" "$1/image"
}

# cached DIRECTORY FUNCTION CONTENTS: has the function fill the directory, unless it already has.
cached() (
    mkdir -p "$systems_cache"
    exec {lock}>"$1.lock"
    flock "$lock"
    [[ ! -f $1/contents || $(<"$1/contents") != "$3" ]] || return 0
    say "fetching $1"
    rm -rf "$1"
    mkdir "$1"
    "$2" "$1"
    echo "$3" >"$1/contents"
)

# Fetches and builds what the loaded system needs, and enters its build tree.
prepare_system() {
    cd "$build_dir" || exit
    if [[ -n ${system[linux]-} ]]; then
        [[ $HOSTTYPE == x86_64 ]] || die "${system[name]} runs this machine's programs on x86-64"
        require mmdebstrap=mmdebstrap qemu-system-x86_64=qemu-system-x86 busybox-static cpio kmod \
            e2fsprogs xfsprogs btrfs-progs
        cached "$linux_folder" make_linux "${linux_modules[*]}"
    elif [[ -n ${system[debian]-} ]]; then
        require mmdebstrap=mmdebstrap
        cached "$debian_folder" make_debian "${debian_packages[*]}"
        local tree=$build_dir/systems/${system[name]}/build
        say "building phalloc in $tree"
        # make would not notice a new compiler or libc.
        [[ $tree/config.status -nt $debian_folder/contents ]] || rm -rf "$tree"
        mkdir -p "$tree"
        cd "$tree" || exit
        [[ -f Makefile ]] || quietly on_system "$root/configure"
        quietly on_system make -j"$(nproc)" WERROR=-Werror
        quietly on_system make -j"$(nproc)" system-programs
    fi
}

on_system() {
    "$systems_folder/enter.sh" "${system[name]}" "$@"
}

# test_system NAME: adds its row to the file $results, however it ends.
test_system() (
    set -e
    name=$1 logs=$build_dir/systems/$1/logs passed=- failed=- skipped=- result='FAILED to set up'
    SECONDS=0
    trap 'print_row "$name" "$passed" "$failed" "$skipped" "$SECONDS" "$result" >>"$results"' EXIT
    load_system "$1"
    prepare_system
    say "testing on $1"
    result="FAILED: see $logs"
    ! "$systems_folder/test.sh" "$1" "$logs" "${system[tests]}" || result=passed
    read -r passed _ failed _ skipped _ < <(tail -1 "$logs/summary")
)

print_row() {
    printf '%-12s %7s %7s %8s %8s  %s\n' "$@"
}

dev_systems() {
    local name names=() results=$build_dir/systems/results
    while (($# > 0)) && [[ $1 != -- ]]; do
        load_system "$1" || die "unknown system '$1': expected $(system_names | xargs)"
        names+=("$1")
        shift
    done
    (($# == 0 || (${#names[@]} == 1 && $# > 1))) ||
        die "a command takes one system, as in: ./dev systems tmpfs -- tests/persist/api_test"
    ((${#names[@]} > 0)) || mapfile -t names < <(system_names)

    require_for_tests
    build "$build_dir" system-programs
    if (($# > 0)); then
        prepare_system
        # A script among the tests is in the source tree, and a program in the build tree.
        [[ $2 != tests/*.sh ]] || set -- -- "$root/$2" "${@:3}"
        on_system "${@:2}"
        return
    fi
    mkdir -p "${results%/*}"
    print_row System Passed Failed Skipped Seconds Result >"$results"
    for name in "${names[@]}"; do
        # Not as a condition, where bash would ignore every failure but the last.
        set +e
        test_system "$name"
        set -e
    done
    echo
    cat "$results"
    (($(grep -c ' passed$' "$results") == ${#names[@]}))
}
