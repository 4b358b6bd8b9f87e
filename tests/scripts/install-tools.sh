#!/usr/bin/env bash
# Installs the programs of the local cluster from conda-forge into .tools/, at pinned versions.
# With the argument `web` it installs the linters of the web page instead, into .tools/web/.
# A second run with the same pins does nothing.
set -euo pipefail

packages=(
  actionlint=1.7.12
  cargo-deny=0.19.0
  etcd=3.4.16
  kubernetes-server=1.34.3
  kubernetes-client=1.34.3
  kubernetes-helm=4.2.0
  openjdk=17.0.18
  prometheus=2.34.0
  python=3.12.12
  shellcheck=0.11.0
)
# Installed without its dependencies: pandas and Arrow are large, and Spark runs without them.
spark=pyspark=4.0.1
web_packages=(
  biome=2.4.10
  nodejs=24.16.0
  typescript=5.9.3
)
micromamba_version=2.9.0

tools="$(cd "$(dirname "$0")/../.." && pwd)/.tools"
if [[ ${1:-} == web ]]; then
  prefix=$tools/web pins_file=$tools/web/pins pins="${web_packages[*]}"
else
  prefix=$tools/env pins_file=$tools/pins pins="${packages[*]} $spark"
fi
if [[ -f $pins_file && $(<"$pins_file") == "$pins" ]]; then
  exit 0
fi

conda_platform() {
  case "$(uname -sm)" in
    "Linux x86_64") echo linux-64 ;;
    "Linux aarch64") echo linux-aarch64 ;;
    *)
      echo "The local cluster needs Linux on x86_64 or aarch64, and this is $(uname -sm)." >&2
      return 1
      ;;
  esac
}

conda_client() {
  if command -v micromamba || command -v mamba || command -v conda; then
    return
  fi
  if [[ ! -x $tools/bin/micromamba ]]; then
    local url="${MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba_version-0/micromamba-$platform}"
    echo "No conda client found: downloading $url" >&2
    mkdir -p "$tools/bin"
    if ! curl --fail --silent --show-error --location --output "$tools/bin/micromamba" "$url"; then
      echo "Could not download micromamba. Put micromamba, mamba or conda on PATH and run this again." >&2
      return 1
    fi
    chmod +x "$tools/bin/micromamba"
  fi
  echo "$tools/bin/micromamba"
}

platform=$(conda_platform)
client=$(conda_client)
options=(--yes --quiet --prefix "$prefix" --override-channels --channel conda-forge)

rm -rf "$prefix" "$pins_file"
if [[ ${1:-} == web ]]; then
  echo "Installing into $prefix: $pins"
  "$client" create "${options[@]}" "${web_packages[@]}"
else
  echo "Installing into $tools (a download of about 900 MB, once): $pins"
  "$client" create "${options[@]}" "${packages[@]}"
  "$client" install "${options[@]}" --no-deps "$spark"
  ln -sfn "$prefix/lib/python3.12/site-packages/pyspark" "$tools/spark"
fi
echo "$pins" >"$pins_file"
