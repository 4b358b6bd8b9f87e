#!/usr/bin/env bash
# Installs Debian 13, with its Slurm, HTCondor and sshd, into the folder $1. Needs root.
# A second run with the same packages does nothing.
set -euo pipefail

suite=trixie
packages=(condor iproute2 munge openssh-client openssh-server procps slurm-client slurmctld slurmd)

root=$1
pins="$suite ${packages[*]}"
if [[ -f $root/pins && $(<"$root/pins") == "$pins" ]]; then
  exit 0
fi
if ! command -v debootstrap >/dev/null; then
  if ! command -v apt-get >/dev/null; then
    echo "debootstrap is missing: install it with your system's package manager." >&2
    exit 1
  fi
  apt-get update --quiet
  apt-get install --quiet --yes debootstrap
fi

echo "Installing into $root (about 600 MB, once; the log is $root.log): $pins"
rm -rf --one-file-system "$root"
mkdir -p "$root"
trap 'tail "$root.log" >&2' ERR
# In namespaces of their own, so that no mount or process outlasts the installation.
isolated=(unshare --mount --pid --fork --kill-child)
"${isolated[@]}" debootstrap --variant=minbase "$suite" "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >"$root.log" 2>&1
# apt installs the rest, and is to start no daemon.
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"
cp /etc/hosts "$root/etc/hosts"
DEBIAN_FRONTEND=noninteractive "${isolated[@]}" --mount-proc="$root/proc" chroot "$root" \
  apt-get install --yes --no-install-recommends --option Dpkg::Options::=--force-unsafe-io "${packages[@]}" \
  >>"$root.log" 2>&1
echo "$pins" >"$root/pins"
