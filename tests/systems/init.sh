#!/bin/busybox sh
# shellcheck shell=dash
# The first process under qemu. It mounts the host's files, with any changes kept in memory but for
# those in the command's own directory, and runs the command that enter.sh left for it.
set -eu
/bin/busybox --install -s /bin
for module in /modules/*; do
    # A module for another kind of processor refuses to load.
    insmod "$module" 2>/dev/null || true
done

# share TAG DIRECTORY OPTIONS
share() {
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"
}

share shared /shared cache=none
share root /host ro,cache=loose
mkdir -p /changes /root
mount -t tmpfs none /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work none /root
share directory "/root$(cat /shared/directory)" cache=loose

cd /root
mount -t proc none proc
mount -t sysfs none sys
mount -t cgroup2 none sys/fs/cgroup
mount -t devtmpfs none dev
mount -t tmpfs none run
mkdir dev/pts dev/shm run/files
mount -t devpts none dev/pts
mount -t tmpfs none dev/shm
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
# The kernel's command line sets this variable.
mount -t "${files:?}" dev/vda run/files
chmod 1777 run/files
ip link set lo up

# With the new root on top of the old one, the tests may make user namespaces: a chroot may not.
exec 3>/shared/status 4</shared/command
stty -F dev/ttyS1 raw
mount --move . /
{
    status=0
    chroot . /bin/bash -c "$(cat <&4)" <dev/null 3>&- 4<&- || status=$?
    echo "$status" >&3
} >dev/ttyS1 2>&1
sync
poweroff -f
