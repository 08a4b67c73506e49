# shellcheck shell=bash
# What tests/compatibility needs from ./dev.
: "${root:?}" "${build_dir:?}" "${build_tools:?}"

# shellcheck disable=SC2034 # for ./dev test
compatibility_needs=('libpython3.11-testsuite|libpython3.13-testsuite' libglib2.0-tests
    stress-ng=stress-ng php=php-cli php-intl php-mbstring php-sqlite3 php-xml /usr/sbin/nginx=nginx
    ab=apache2-utils curl=curl pg_ctlcluster=postgresql ip=iproute2)

libgc_clients=(guile=guile-3.0 ecl=ecl crystal=crystal nix-instantiate=nix-bin w3m=w3m asy=asymptote)

bench_libgc() {
    require "${build_tools[@]}" python3-matplotlib "${libgc_clients[@]}"
    build "$build_dir" all bench/measure
    cd "$root" || exit
    exec /usr/bin/python3 -m bench.libgc_clients --build "$build_dir" "$@"
}

# Unpacks cmocka for aarch64 in the build tree. apt keeps its lists there too, so the machine does
# not gain an architecture.
prepare_aarch64() (
    local package directory=$build_dir/aarch64/cmocka
    [[ $HOSTTYPE != aarch64 ]] && command -v apt-get >/dev/null || return 0
    require aarch64-linux-gnu-g++=g++-aarch64-linux-gnu qemu-aarch64=qemu-user
    [[ ! -d $directory/usr ]] || return 0

    say "unpacking cmocka for aarch64 in $directory"
    mkdir -p "$directory/apt/lists/partial"
    cd "$directory/apt" || exit
    cat >apt.conf <<END
#clear APT::Update;
#clear APT::Architectures;
APT::Architecture "arm64";
Acquire::Languages "none";
Dir::Cache "$PWD";
Dir::State::Lists "$PWD/lists";
Dir::State::Status "/dev/null";
END
    quietly apt-get -c apt.conf update
    quietly apt-get -c apt.conf download libcmocka0 libcmocka-dev
    for package in *.deb; do
        dpkg-deb --extract "$package" .
    done
    mv usr ..
    rm -r "$directory/apt"
)

dev_soak() {
    local seconds=3600 suites=1 status=0 collector=()
    while (($# > 0)); do
        case $1 in
        --duration) seconds=${2-} && shift ;;
        --load-only) suites=0 ;;
        --barrier)
            [[ ${2-} =~ ^(auto|dirty-pages|snapshot|none)$ ]] ||
                die "--barrier takes auto, dirty-pages, snapshot or none, not '${2-}'"
            collector=(PHALLOC_GC=collect PHALLOC_GC_RECLAIM=all "PHALLOC_GC_BARRIER=$2")
            shift
            ;;
        *) die "unknown option '$1': expected --duration, --load-only or --barrier" ;;
        esac
        [[ $seconds =~ ^[0-9]+$ ]] || die "--duration takes a number of seconds, not '$seconds'"
        shift
    done

    if ((suites)); then
        require chromium=chromium /usr/bin/rustc=rustc dbus-daemon=dbus-daemon "${libgc_clients[@]}" \
            lilypond=lilypond neko=neko inkscape=inkscape M2=macaulay2
        say "other people's tests take about an hour; their logs are in $build_dir/tests"
        FULL=1 "$root/dev" test tests/compatibility/{applications,stress,suites}_test.sh \
            tests/libgc/clients_test.sh tests/programs/programs_test.sh || status=1
    fi

    require "${build_tools[@]}"
    build "$build_dir" all tests/compatibility/mixed_load
    say "running the mixed load for $seconds seconds"
    env "${collector[@]}" "SOAK_SECONDS=$seconds" "LD_PRELOAD=$build_dir/.libs/libphalloc.so" \
        "$build_dir/tests/compatibility/mixed_load" phalloc memory_stays_flat || status=1
    ((status == 0)) || die "soak failed"
    say "soak passed"
}
