#!/usr/bin/env bash
# Installs what a real node needs into .tools/node/, beside the programs of the local cluster. A second run with the
# same pins does nothing.
set -euo pipefail

conda=(kubernetes-node=1.34.3 runc=1.4.1 cni-plugins=1.3.0 coredns=1.8.4)
debian=(containerd busybox-static iproute2 libbpf1 libelf1 libmnl0 nftables libnftables1 libnftnl11 libxtables12
  libjansson4 libedit2 libbsd0 libmd0)
ray="ray[default]==2.61.0"

tools="$(cd "$(dirname "$0")/../../.." && pwd)/.tools"
home=$tools/node pins="${conda[*]} ${debian[*]} $ray"
if [[ -f $home/pins && $(<"$home/pins") == "$pins" ]]; then
  exit 0
fi
if ! grep --quiet '^12\.' /etc/debian_version || [[ $(uname -m) != x86_64 ]]; then
  echo "The real node needs Debian 12 on x86_64." >&2
  exit 1
fi

echo "Installing into $home: $pins"
umask 022
rm -rf "$home"
client=$(command -v micromamba || command -v mamba || command -v conda || echo "$tools/bin/micromamba")
"$client" create --yes --quiet --prefix "$home/env" --override-channels --channel conda-forge "${conda[@]}"
# Unpacked and not installed, so that no service starts.
mkdir -p "$home/deb" "$home/apt/lists/partial"
apt=(apt-get -qq -o "Dir::State::Lists=$home/apt/lists" -o "Dir::Cache=$home/apt" -o APT::Sandbox::User=root)
"${apt[@]}" update
(cd "$home/apt" && "${apt[@]}" download "${debian[@]}")
for package in "$home"/apt/*.deb; do dpkg-deb --extract "$package" "$home/deb"; done
rm -rf "$home/apt"
"$tools/env/bin/python3" -m pip install --quiet --root-user-action=ignore --target "$home/ray" "$ray"
# A pod has Python at another path.
sed --in-place '1s|.*|#!/usr/bin/env python3|' "$home/ray/bin/ray"
echo "$pins" >"$home/pins"
