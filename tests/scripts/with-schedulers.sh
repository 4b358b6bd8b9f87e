#!/usr/bin/env bash
# Runs a command beside Slurm, HTCondor and sshd, inside the Debian 13 that install-schedulers.sh
# makes. They get mounts, processes and a loopback network of their own, so nothing of them can be
# reached from outside or outlasts the command. Their logs and the account's home are in target/hpc.
set -euo pipefail

repository=$(cd "$(dirname "$0")/../.." && pwd)
if ((EUID != 0)); then
  trap 'sudo chown -R --no-dereference "$(id -u):$(id -g)" "$repository"/target/hpc*' EXIT
  sudo --preserve-env=BATCHGATE_UPSTREAM,BATCHGATE_PEERS "$0" "$@"
  exit
fi
tools=$(realpath "$repository/.tools")
root=$tools/schedulers
state=$repository/target/hpc

if (($$ != 1)); then
  "$repository/tests/scripts/install-schedulers.sh" "$root"
  rm -rf --one-file-system "$state"
  mkdir -p "$state"
  exec unshare --mount --propagation=private --net --uts --ipc --pid --fork --kill-child "$0" "$@"
fi

# The installation stays as it is: every change goes to a layer in memory.
layer=$state/layer
mkdir "$layer"
mount -t tmpfs tmpfs "$layer"
mkdir "$layer"/{changes,work,root}
mount -t overlay overlay -o "lowerdir=$root,upperdir=$layer/changes,workdir=$layer/work" "$layer/root"
root=$layer/root
share() {
  mkdir -p "$root$2"
  mount --bind "$1" "$root$2"
}
mount -t proc proc "$root/proc"
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
mount -t sysfs -o ro sysfs "$root/sys"
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
for device in null zero random urandom; do
  cp -a "/dev/$device" "$root/dev"
done
ln -s /proc/self/fd "$root/dev/fd"
mkdir -m 1777 "$root/dev/shm"
share "$repository" "$repository"
share "$tools" "$tools"
variables=(PATH=/usr/sbin:/usr/bin)
for name in BATCHGATE_UPSTREAM BATCHGATE_PEERS; do
  if [[ -n ${!name:-} ]]; then
    folder=$(cd "$repository" && realpath "${!name}")
    share "$folder" "$folder"
    variables+=("$name=$folder")
  fi
done
mkdir "$state/home" "$state/logs"
share "$state/home" /home
share "$state/logs" /var/log

chroot "$root" env -i PATH=/usr/sbin:/usr/bin TOOLS="$tools" bash <"$repository/tests/scripts/start-schedulers.sh"
chroot "$root" env -i --chdir="$repository" "${variables[@]}" "$@"
