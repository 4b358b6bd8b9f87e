#!/usr/bin/env bash
# Writes the files of a release into an empty folder, from one static binary for each architecture.
#
#   dist.sh FOLDER amd64=BINARY [arm64=BINARY]
#
# $IMAGE is the repository that the chart and install.yaml will name. $DOWNLOADS is the address under which the
# files will be published, for krew.
set -euo pipefail
manifests=$(cd "$(dirname "$0")" && pwd)
folder=$1
shift
image=${IMAGE:-batchgate} downloads=${DOWNLOADS:-.}
version=$("$manifests/version.sh")

mkdir "$folder"
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

cat >"$folder/krew.yaml" <<YAML
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: batchgate
spec:
  version: v$version
  shortDescription: See why Spark and Ray jobs wait in their queues
  description: Sizes jobs, shows who runs and who waits, and checks an installation of batchgate.
  platforms:
YAML
for given in "$@"; do
  architecture=${given%%=*} binary=${given#*=}
  archive=batchgate-$version-linux-$architecture.tar.gz
  install --mode=755 "$binary" "$work/batchgate"
  install --mode=644 "$manifests/../LICENSE" "$work"
  tar --create --mtime=@0 --owner=0 --group=0 --numeric-owner --directory "$work" batchgate LICENSE |
    gzip --no-name >"$folder/$archive"
  "$manifests/image.sh" "$binary" "$folder/batchgate-$version-image-$architecture.tar" "$architecture"
  cat >>"$folder/krew.yaml" <<YAML
    - selector: {matchLabels: {os: linux, arch: $architecture}}
      uri: "$downloads/$archive"
      sha256: "$(sha256sum <"$folder/$archive" | cut -d ' ' -f 1)"
      bin: batchgate
YAML
done

cp --recursive "$manifests/chart" "$work"
sed --in-place "s|^  repository: batchgate$|  repository: $image|" "$work/chart/values.yaml"
"$manifests/../.tools/env/bin/helm" package "$work/chart" --destination "$folder"
"$manifests/render.sh" --set-string "image.repository=$image" >"$folder/install.yaml"
(cd "$folder" && sha256sum -- * >"$work/SHA256SUMS" && mv "$work/SHA256SUMS" .)
