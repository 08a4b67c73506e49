#!/usr/bin/env bash
# inside.sh SYSTEM COMMAND...
# The part of enter.sh that runs on the system. It puts the command in a control group and under
# memory pressure, where the table says so, and fails unless each setting is really in force.
# shellcheck disable=SC2317 # the proofs are called by name
set -euo pipefail
# shellcheck source=tests/systems/table.sh
source "$(dirname "$0")/table.sh"
load_system "$1"
group=/sys/fs/cgroup/tests

# prove WHAT FOUND PATTERN
prove() {
    # shellcheck disable=SC2053
    [[ $2 == $3 ]] || { echo "not in force: $1 is '$2', and should be '$3'" >&2 && exit 1; }
    echo "in force: $1 $2" >&2
}

# field NAME FILE: the value in a list of names and values.
field() {
    awk -v name="$1" '$1 == name { print $2 }' "$2"
}

# packaged PACKAGE: its version in the root folder.
packaged() {
    # shellcheck disable=SC2016 # the dollar is dpkg's
    dpkg-query --admindir="$debian_folder/var/lib/dpkg" -W -f '${Version}' "$1" |
        sed 's/.*://;s/-.*//'
}

prove_debian() {
    prove release "$(grep -oP 'PRETTY_NAME="\K[^"]*' /etc/os-release)" "*$1*"
    prove glibc "$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)" "$(packaged libc6)"
    prove gcc "$(gcc -dumpversion)" "$(packaged gcc | cut -d. -f1)"
}

prove_linux() {
    prove Linux "$(uname -r)" "${1%:*}.*"
}

prove_cores() {
    prove cores "$(nproc)" "$1"
}

prove_huge_pages() {
    prove 'huge pages' "$(grep -oP '(?<=\[)\w+' /sys/kernel/mm/transparent_hugepage/enabled)" "$1"
}

prove_files() {
    local type
    type=$(findmnt --noheadings --output FSTYPE --target "$TMPDIR" | tail -1)
    prove 'file system' "$type" "${1%layfs}*"
}

prove_sandbox() {
    case $1 in
    gvisor) prove kernel "$(dmesg | grep -om1 gVisor)" gVisor ;;
    seccomp)
        prove 'seccomp mode' "$(field Seccomp: /proc/self/status)" 2
        # A new user namespace takes no capability, so only the filter can refuse it.
        prove filter "$(LC_ALL=C unshare --user true 2>&1)" '*not permitted'
        ;;
    esac
}

prove_group() {
    local own
    own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
    prove memory.max "$(<"$own/memory.max")" $((${1%:*} << 20))
    prove cpu.max "$(<"$own/cpu.max")" "$((${1#*:} * 1000)) 100000"
}

make_group() {
    echo +memory +cpu >"${group%/*}/cgroup.subtree_control"
    mkdir "$group"
    [[ -n ${system[group]-} ]] || return 0
    echo "${system[group]%:*}M" >"$group/memory.max"
    echo "$((${system[group]#*:} * 1000)) 100000" >"$group/cpu.max"
}

# A limit would push out the pages of large tests only. This takes some from every test.
keep_swapping() {
    mkswap --quiet /dev/vdb
    swapon /dev/vdb
    echo 200 >/proc/sys/vm/swappiness
    local bytes most=$((16 << 20))
    while sleep 1; do
        # The first line counts anonymous memory. Asking for all of it would evict programs too.
        read -r _ bytes <"$group/memory.stat"
        echo $((bytes / 2 < most ? bytes / 2 : most)) 2>/dev/null >"$group/memory.reclaim" || true
    done &
}

for setting in debian linux cores huge_pages files sandbox; do
    [[ -z ${system[$setting]-} ]] || "prove_$setting" "${system[$setting]}"
done
if [[ -n ${system[group]-}${system[swap]-} ]]; then
    # These change the whole machine, so it must be the one that init.sh has started.
    prove init "$(</proc/1/comm)" init.sh
    make_group
    [[ -z ${system[swap]-} ]] || keep_swapping
    echo $$ >"$group/cgroup.procs"
    [[ -z ${system[group]-} ]] || prove_group "${system[group]}"
fi

status=0
"${@:2}" || status=$?
if [[ -n ${system[swap]-} ]]; then
    prove 'pages swapped out' "$(field pswpout /proc/vmstat)" '[1-9]*'
    prove 'pages swapped in' "$(field pswpin /proc/vmstat)" '[1-9]*'
fi
exit "$status"
