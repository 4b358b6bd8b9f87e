#!/usr/bin/env bash
# Runs a command on the network of a one-node cluster with a real kubelet, containerd, runc, kube-proxy and CoreDNS.
# It needs root, user namespaces and Debian 12 on x86_64. It needs no Docker and pulls no image.
#
# The node has its own user, mount, pid, network, IPC and UTS namespaces. Its root is an unprivileged uid outside,
# /sys and all of /proc/sys but net/ are read-only, and no interface leads out. No cgroup is made or joined, so limits
# are not enforced. The node ends with the command, and its logs are then in target/node-logs.
#
# $BATCHGATE_NODE names the node's folder for the command. That has admin.kubeconfig, and `in-node` to run a
# program such as ctr as the node's root.
set -euo pipefail

scripts=$(cd "$(dirname "$0")" && pwd)
repository=$(cd "$scripts/../.." && pwd)
if ((EUID != 0)); then
  trap 'sudo chown -R --no-dereference "$(id -u):$(id -g)" "$repository"/target/node*' EXIT
  sudo --preserve-env=BATCHGATE_PEERS,BATCHGATE_RELEASED "$0" "$@"
  exit
fi
tools=$(realpath "$repository/.tools")
first_uid=2000000 # what the node's root is outside

# until_true SECONDS WHAT COMMAND...
until_true() {
  local end=$((SECONDS + $1)) what=$2
  shift 2
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || { echo "Gave up waiting for $what: see target/node-logs." >&2; return 1; }
    sleep 0.5
  done
}

stop() {
  # When the node's process 1 ends, the kernel ends the others, and their mounts and network go with them.
  kill -KILL "${pid:-$outer}" || :
  wait "$outer" || :
  rm -rf "$repository/target/node-logs"
  cp --recursive "$node/logs" "$repository/target/node-logs"
  rm -rf --one-file-system "$node"
}

umask 022
# The node's root must be able to reach this folder, and overlayfs must work in it.
node=$(mktemp --directory --tmpdir=/var/tmp batchgate-node.XXXXXX)
export BATCHGATE_NODE=$node
chmod 755 "$node"
(cd "$node" && "$scripts/node/configure.sh" "$tools/env/bin/openssl")
cp "$scripts/node/start.sh" "$node"
chown -R "$first_uid:$first_uid" "$node"

node_path=$node/shims:$node/tools/node/env/bin:$node/tools/env/bin:$node/tools/node/deb/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin
env -i PATH="$node_path" HOME="$node" TMPDIR="$node/tmp" \
  setpriv --pdeathsig=KILL unshare --mount bash "$node/start.sh" outer "$tools" </dev/null >"$node/logs/node.log" 2>&1 &
outer=$!
trap stop EXIT
until_true 30 'the namespaces' pgrep --parent "$outer" --full 'start.sh wait'
pid=$(pgrep --parent "$outer")
echo "0 $first_uid 65536" >"/proc/$pid/uid_map"
echo "0 $first_uid 65536" >"/proc/$pid/gid_map"

cat >"$node/in-node" <<SH
#!/bin/sh
exec nsenter --target $pid --user --mount --pid --net --ipc --uts env -i PATH=$node_path CONTAINERD_NAMESPACE=k8s.io "\$@"
SH
chmod 755 "$node/in-node"
kubectl() {
  HOME=$node nsenter --target "$pid" --net "$tools/env/bin/kubectl" --kubeconfig "$node/admin.kubeconfig" "$@"
}

until_true 60 'the mounts' test -e "$node/logs/containerd.log"
until_true 120 containerd "$node/in-node" ctr version
root=$node/busybox
install -D "$tools/node/deb/bin/busybox" "$root/bin/busybox"
for name in $("$root/bin/busybox" --list); do [[ $name == busybox ]] || ln -s busybox "$root/bin/$name"; done
"$scripts/node/load-image.sh" "$root" localhost/pause:1 '{"User": "65535:65535", "Entrypoint": ["/bin/sleep", "inf"]}'
"$scripts/node/load-image.sh" "$root" localhost/busybox:1 '{"Env": ["PATH=/bin"], "Cmd": ["sleep", "inf"]}'

until_true 400 'the node' kubectl wait --for=condition=Ready node/node --timeout=5s
until_true 120 'the default account' kubectl get serviceaccount default
# One pod shows that the runtime, the pod network, DNS and Services work.
kubectl run check --image=localhost/busybox:1 --restart=Never --command -- \
  sh -c 'until nc -w 2 kubernetes.default.svc 443 </dev/null; do sleep 1; done' >/dev/null
until_true 180 'the first pod' kubectl wait '--for=jsonpath={.status.phase}=Succeeded' pod/check --timeout=5s
kubectl delete pod check >/dev/null

# The command uses the node's DNS too, because KubeRay finds a cluster's head by its Service's name.
# shellcheck disable=SC2016 # the inner shell expands these
nsenter --target "$pid" --net unshare --mount sh -c 'mount --bind "$0" /etc/resolv.conf && exec "$@"' "$node/resolv.conf" "$@"
