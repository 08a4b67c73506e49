# shellcheck shell=bash
# The harness for other people's code. The script that sources this starts again where the only
# network is a loopback of its own, so every port is free, and where no process can outlive it.
# It runs a quick selection, or with FULL=1 everything.

if (($$ != 1)); then
    namespaces=(unshare --net --pid --fork --kill-child --mount-proc)
    ((EUID == 0)) || namespaces+=(--map-current-user --keep-caps)
    if ! "${namespaces[@]}" true; then
        echo "skipped: these tests need namespaces"
        exit 77
    fi
    exec "${namespaces[@]}" "$BASH" "$0" "$@"
fi
PATH=/usr/sbin:/usr/bin:/sbin:/bin
# An empty /run hides the sockets of the machine's own services.
ip link set lo up && mount --no-mtab -t tmpfs none /run || exit

# shellcheck source=tests/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/../harness.sh"
# shellcheck source=tests/compare.sh
source "$sources/tests/compare.sh"

# Programs run without privileges, and so may be unable to read the source and build trees.
umask 0
chmod 711 "$scratch"
install -m 755 "$library" "$scratch"
library=$scratch/${library##*/}
inputs=$scratch/inputs
cp -r --no-preserve=mode "$sources/tests/compatibility/inputs" "$inputs"

launcher=(setpriv --inh-caps=-all --ambient-caps=-all)
((EUID != 0)) || launcher+=(--reuid=nobody --regid=nogroup --clear-groups)
launcher+=(prlimit --core=0 env --ignore-environment --default-signal PATH="$PATH" LANG=C.UTF-8)

is_full() {
    [[ -n ${FULL-} ]]
}

# How much longer the loads of a full run are.
# shellcheck disable=SC2034 # for the scripts
if is_full; then scale=10; else scale=1; fi
