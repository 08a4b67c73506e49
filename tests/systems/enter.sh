#!/usr/bin/env bash
# enter.sh SYSTEM COMMAND...
# Runs a command on a system of systems.txt, in the current directory, which it may write to. The
# system has namespaces of its own, so it has no network, and its mounts and processes end with it.
# The status is the command's, or 77 if this machine cannot provide the system.
# shellcheck disable=SC2317 # functions are passed by name
set -euo pipefail
# shellcheck source=tests/systems/table.sh
source "$(dirname "$0")/table.sh"
load_system "$1" || { echo "there is no system '$1'" >&2 && exit 2; }
PATH=$PATH:/usr/sbin:/sbin

# Only a hang takes this many seconds.
deadline=${SYSTEMS_DEADLINE:-1800}

# needs WHAT COMMAND...: the command provides it.
needs() {
    "${@:2}" && return
    echo "skipped: this system needs $1"
    exit 77
}

if (($$ != 1)); then
    namespaces=(unshare --mount --net --pid --fork --kill-child --mount-proc)
    ((EUID == 0)) || namespaces+=(--map-root-user)
    needs namespaces "${namespaces[@]}" true
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    status=0
    # unshare ignores SIGTERM and SIGINT, so SIGKILL follows either, and ends the whole namespace.
    work=$work timeout --foreground --verbose --kill-after=1 "$deadline" \
        "${namespaces[@]}" "$BASH" "$0" "$@" || status=$?
    exit "$status"
fi
: "${work:?}"

# The programs, libraries and settings become Debian's; every other path stays this machine's.
enter_debian() {
    mount --no-mtab --bind -o ro "$debian_folder/etc" /etc
    mount --no-mtab --bind -o ro "$debian_folder/usr" /usr
    PATH=/usr/sbin:/usr/bin
}

mount_files() {
    local layers=lowerdir=$work/lower,upperdir=$work/upper,workdir=$work/work
    mkdir "$work"/{lower,upper,work}
    case ${system[files]} in
    tmpfs) mount --no-mtab -t tmpfs none "$TMPDIR" ;;
    overlayfs) mount --no-mtab -t overlay -o "$layers" none "$TMPDIR" ;;
    fuse) fuse-overlayfs -o "$layers" "$TMPDIR" ;;
    esac
}

# boot COMMAND...: init.sh finds the command in the shared folder, and leaves its status there.
boot() {
    local share=security_model=none,multidevs=remap
    truncate -s 16G "$work/files.disk"
    "mkfs.${system[files]}" -q "$work/files.disk" >/dev/null
    truncate -s "${system[swap]:-1}M" "$work/swap.disk"
    mkdir "$work/shared"
    echo "$PWD" >"$work/shared/directory"
    echo "exec env -i -C ${PWD@Q} PATH=/usr/sbin:/usr/bin TMPDIR=/run/files ${*@Q}" \
        >"$work/shared/command"
    cat "$linux_folder/initramfs" - >"$work/initramfs" < <(
        cd "$systems_folder" && cpio --quiet -o -H newc <<<init.sh
    )

    # Emulation makes a fifth level of page tables slow, and copying by `rep movsb` very slow.
    qemu-system-x86_64 -accel tcg,thread=multi -cpu max,-la57,-erms,-fsrm -m 4G \
        -smp "${system[cores]}" -nodefaults -nic none -display none -no-reboot \
        -kernel "$linux_folder/vmlinuz" -initrd "$work/initramfs" \
        -append "rdinit=/init.sh console=ttyS0 quiet panic=-1 mitigations=off
            transparent_hugepage=${system[huge_pages]} files=${system[files]}" \
        -serial "file:$work/console" -serial stdio \
        -drive "file=$work/files.disk,format=raw,if=virtio,cache=unsafe" \
        -drive "file=$work/swap.disk,format=raw,if=virtio,cache=unsafe" \
        -virtfs "local,path=/,mount_tag=root,readonly=on,$share" \
        -virtfs "local,path=${PWD//,/,,},mount_tag=directory,$share" \
        -virtfs "local,path=$work/shared,mount_tag=shared,$share" </dev/null
    # A quiet kernel prints only errors, such as a process that it killed for lack of memory.
    sed 's/^/console: /' "$work/console" >&2
    [[ -s $work/shared/status ]] || { echo "the machine stopped early" >&2 && exit 1; }
    exit "$(<"$work/shared/status")"
}

command=("$systems_folder/inside.sh" "$@")
[[ -z ${system[linux]-} ]] || boot "${command[@]}"

export TMPDIR=$work/files
chmod 711 "$work"
mkdir -m 1777 "$TMPDIR"
[[ -z ${system[files]-} ]] || needs "to mount ${system[files]}" mount_files
[[ -z ${system[debian]-} ]] || enter_debian
sandbox=()
case ${system[sandbox]-} in
gvisor)
    sandbox=(runsc --root="$work/runsc" --ignore-cgroups --network=none
        'do' -quiet -force-overlay=false -cwd "$PWD")
    ;;
seccomp)
    # The capabilities that Docker leaves to root.
    capabilities=(chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service
        net_raw sys_chroot mknod audit_write setfcap)
    sandbox=(tests/systems/container
        setpriv --bounding-set "-all$(printf ,+%s "${capabilities[@]}")")
    ;;
esac
needs "to start ${system[sandbox]-programs}" "${sandbox[@]}" true
# Not by exec: the first process of a namespace must reap orphans, and ignores most signals.
"${sandbox[@]}" "${command[@]}"
exit
