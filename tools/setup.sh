# shellcheck shell=bash
# Installing and building, for ./dev. Standard input and output are left to the program it runs.
: "${root:?}" "${build_dir:?}"

# shellcheck disable=SC2034 # for the commands of ./dev
build_tools=(cc=gcc /usr/include/stdio.h=libc6-dev make=make autoreconf=autoconf automake=automake
    libtoolize=libtool libjansson-dev libxxhash-dev zlib1g-dev)

say() {
    echo "dev: $*" >&2
}

die() {
    say "$@"
    exit 2
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) && return
    printf '%s\n' "$output" >&2
    die "failed: $*"
}

is_present() {
    local names
    case $1 in
    /*=*) [[ -e ${1%%=*} ]] ;;
    *=*) command -v "${1%%=*}" >/dev/null ;;
    *)
        IFS='|' read -ra names <<<"$1"
        [[ $(dpkg-query -W -f '<${db:Status-Status}>' "${names[@]}" 2>/dev/null) == *'<installed>'* ]]
        ;;
    esac
}

# Prints the first of NAME|NAME... that this release of Debian has.
available_name() {
    local name names
    IFS='|' read -ra names <<<"$1"
    for name in "${names[@]}"; do
        [[ $(apt-cache show "$name" 2>/dev/null) != *"Package: $name"$'\n'* ]] || break
    done
    echo "$name"
}

# require NEED...: installs what is missing. A need is COMMAND=PACKAGE, /FILE=PACKAGE or PACKAGE,
# and a package that releases name differently is NAME|NAME.
require() (
    local need missing=() packages=() as_root=()
    for need; do
        is_present "$need" || missing+=("${need#*=}")
    done
    ((${#missing[@]} > 0)) || return 0
    if ! command -v apt-get >/dev/null; then
        say "no apt here; going on in case you have the likes of Debian's ${missing[*]}"
        return
    fi
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "no sudo here; as root, install ${missing[*]}"
        as_root=(sudo)
    fi

    say "installing ${missing[*]}"
    # Two commands may get here at once, and apt would refuse the second.
    exec {lock}<"$root/dev"
    flock "$lock"
    quietly "${as_root[@]}" apt-get update
    for need in "${missing[@]}"; do
        packages+=("$(available_name "$need")")
    done
    quietly "${as_root[@]}" "$root/tools/install.sh" "${packages[@]}"
)

# build DIRECTORY TARGET...: configures the directory, with $configure_options, unless it is already.
build() (
    [[ $1 != *[[:space:]:]* ]] || die "LD_PRELOAD cannot name a path with a space or a colon: $1"
    mkdir -p "$1"
    cd "$1" || exit
    # Two commands of one pipeline may both get here.
    exec {lock}<.
    flock "$lock"
    if [[ ! -f $root/configure || ! -f Makefile ]]; then
        say "building phalloc in $1"
        read -ra options <<<"${configure_options-}"
        quietly autoreconf --install "$root"
        quietly "$root/configure" "${options[@]}"
    fi
    quietly make -j"$(nproc)" "${@:2}"
)
