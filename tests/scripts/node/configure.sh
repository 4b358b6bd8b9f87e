#!/usr/bin/env bash
# Writes the node's credentials and configuration into the current folder. $1 is openssl.
set -euo pipefail
openssl=$1 address=10.244.0.1 pods=10.244.0.0/24

mkdir logs cni tmp tools shims var-lib var-log
deb=$PWD/tools/node/deb
for program in "$deb/usr/sbin/nft" "$deb/bin/ip"; do
  cat >"shims/${program##*/}" <<SH
#!/bin/sh
LD_LIBRARY_PATH=$deb/usr/lib/x86_64-linux-gnu:$deb/lib/x86_64-linux-gnu exec $program "\$@"
SH
done
chmod 755 shims/*

"$openssl" req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=ca \
  -keyout ca.key -out ca.crt 2>/dev/null
"$openssl" req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=kube-apiserver \
  -CA ca.crt -CAkey ca.key -keyout tls.key -out tls.crt -addext basicConstraints=CA:FALSE \
  -addext "subjectAltName=IP:$address,IP:10.96.0.1,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local" \
  2>/dev/null
"$openssl" genrsa -out accounts.key 2048 2>/dev/null
for account in 'admin admin system:masters' 'kubelet system:node:node system:nodes' \
  'manager system:kube-controller-manager' 'scheduler system:kube-scheduler' 'proxy system:kube-proxy'; do
  read -r name user group <<<"$account"
  token=$("$openssl" rand -hex 16)
  echo "$token,$user,$user${group:+,$group}" >>tokens.csv
  cat >"$name.kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: node
users: [{name: node, user: {token: "$token"}}]
contexts: [{name: node, context: {cluster: node, user: node}}]
clusters: [{name: node, cluster: {server: "https://$address:6443", certificate-authority: "$PWD/ca.crt"}}]
YAML
done
chmod 600 ./*.kubeconfig tokens.csv

# A user namespace may not lower an OOM score or load an AppArmor profile.
cat >containerd.toml <<TOML
version = 2
disabled_plugins = ["io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.zfs", "io.containerd.snapshotter.v1.devmapper", "io.containerd.internal.v1.opt"]
[plugins."io.containerd.monitor.v1.cgroups"]
  no_prometheus = true
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
  disable_cgroup = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "$PWD/tools/node/env/lib/cni"
  conf_dir = "$PWD/cni"
TOML
cat >cni/10-bridge.conflist <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "ranges": [[{"subnet": "$pods", "gateway": "$address"}]]}}]}
JSON
cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# With no cgroups of its own, the kubelet sometimes takes a pod for resized, and then crashes.
featureGates: {KubeletInUserNamespace: true, InPlacePodVerticalScaling: false}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
# The disk is the host's. Neither evict pods nor delete images, which could not be pulled again.
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
volumePluginDir: /var/lib/kubelet/volume-plugins
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [$address]
clusterDomain: cluster.local
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: $PWD/ca.crt}}
authorization: {mode: AlwaysAllow}
YAML
cat >proxy.yaml <<YAML
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: $PWD/proxy.kubeconfig}
mode: nftables
clusterCIDR: $pods
oomScoreAdj: 0
# Zeros leave the kernel's settings alone. The table's size is one for the whole machine.
conntrack: {maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
YAML
cat >Corefile <<COREFILE
.:53 {
  bind $address
  errors
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $PWD/admin.kubeconfig node
  }
}
COREFILE
echo "nameserver $address" >resolv.conf
printf '127.0.0.1 localhost\n%s node\n' "$address" >hosts
