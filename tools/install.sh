#!/usr/bin/env bash
# install.sh PACKAGE...
# Installs Debian packages, as root. The tests start their own servers, so a server among these is
# started neither now nor at the next boot.
set -euo pipefail

policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
    trap 'rm -f "$policy"' EXIT
    # Status 101 forbids a package to start its service.
    install -m 755 /dev/stdin "$policy" <<<$'#!/bin/sh\nexit 101'
fi

new=()
for package; do
    [[ -e /etc/init.d/$package ]] || new+=("$package")
done
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
for package in "${new[@]}"; do
    [[ ! -e /etc/init.d/$package ]] || update-rc.d "$package" disable
done
