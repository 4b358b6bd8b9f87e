#!/usr/bin/env bash
# Starts the node in three stages, each of which runs the next. with-node.sh copies this into the node's folder.
#
# The kubelet must never run as the real root: it would set vm.overcommit_memory, kernel.panic and more for the
# whole machine.
set -euo pipefail
cd "$(dirname "$0")"
address=10.244.0.1 services=10.96.0.0/16

# Real root, in a mount namespace of its own. What is read-only here cannot be made writable further in.
stage_outer() {
  mount --bind -o ro "$1" tools
  findmnt --raw --noheadings --submounts --output TARGET /sys | while read -r target; do
    mount -o remount,bind,ro "$target"
  done
  exec unshare --user --keep-caps --mount --pid --net --ipc --uts --fork --kill-child bash "$0" wait
}

# The new user namespace has no uids until they are mapped from outside.
stage_wait() {
  until [[ -n $(</proc/self/gid_map) ]]; do sleep 0.1; done
  exec setpriv --pdeathsig=keep --reuid=0 --regid=0 --clear-groups --inh-caps=-all --ambient-caps=-all bash "$0" node
}

# Process 1 of the node. When it ends, the kernel ends all the others.
stage_node() {
  mount -t proc proc /proc
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  mount -t tmpfs tmpfs /run
  mount -t tmpfs tmpfs /dev/shm
  mount --bind var-lib /var/lib
  mount --bind var-log /var/log
  mount --bind resolv.conf /etc/resolv.conf
  mount --bind hosts /etc/hosts
  mount --make-rshared /
  hostname node
  ip link set lo up
  ip link add cni0 address 02:00:00:00:00:01 type bridge
  ip address add "$address/24" dev cni0
  ip link set cni0 up
  # A bridge with no port has no carrier.
  ip link add keep0 type veth peer name keep1
  ip link set keep0 master cni0 up
  ip link set keep1 up
  # There is no default route, and the API server calls the webhook's Service.
  ip route add "$services" dev cni0

  start() { "$@" >"logs/$1.log" 2>&1 & }
  start containerd --config containerd.toml
  start etcd --data-dir=etcd --unsafe-no-fsync --listen-client-urls=http://127.0.0.1:2379 \
    --advertise-client-urls=http://127.0.0.1:2379
  # This etcd is too old for the two feature gates.
  start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$address \
    --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv \
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement \
    --service-cluster-ip-range=$services \
    --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=accounts.key \
    --service-account-signing-key-file=accounts.key --feature-gates=WatchList=false,SizeBasedListCostEstimate=false \
    --kubelet-client-certificate=tls.crt --kubelet-client-key=tls.key --kubelet-preferred-address-types=InternalIP
  until kubectl --kubeconfig admin.kubeconfig get --raw /readyz >/dev/null 2>&1; do sleep 0.5; done
  start kube-controller-manager --kubeconfig=manager.kubeconfig --secure-port=0 --leader-elect=false \
    --use-service-account-credentials --root-ca-file=ca.crt --service-account-private-key-file=accounts.key \
    --flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins
  start kube-scheduler --kubeconfig=scheduler.kubeconfig --secure-port=0 --leader-elect=false
  start kubelet --config=kubelet.yaml --kubeconfig=kubelet.kubeconfig --node-ip=$address
  start kube-proxy --config=proxy.yaml
  start coredns -conf Corefile
  while :; do sleep 3600 & wait $! || :; done
}

"stage_$1" "${@:2}"
