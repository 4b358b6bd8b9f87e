#!/usr/bin/env bash
# Packs the static binary $1 as an image in the file $2, for the architecture $3, with no daemon. The file is both
# an OCI archive and one that `docker load` reads, and the same binary always gives the same bytes.
set -euo pipefail
binary=$1 archive=$2 architecture=$3

version=$("$(dirname "$0")/version.sh")
# containerd keeps the name as it is given, and the kubelet asks it for `batchgate` under this full name.
name=docker.io/library/batchgate:$version
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
install -D --mode=755 "$binary" "$work/root/batchgate"
mkdir -p "$work/image/blobs/sha256"

pack() { tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX --directory "$@"; }
digest() { sha256sum | cut -d ' ' -f 1; }
# Stores standard input, and prints its digest.
store() {
  local sum
  sum=$(tee "$work/blob" | digest)
  mv "$work/blob" "$work/image/blobs/sha256/$sum"
  echo "$sum"
}
describe() {
  printf '"mediaType": "application/vnd.oci.image.%s", "digest": "sha256:%s", "size": %s' \
    "$1" "$2" "$(stat --format=%s "$work/image/blobs/sha256/$2")"
}

layer=$(pack "$work/root" batchgate | gzip --no-name | store)
config=$(store <<JSON
{"architecture": "$architecture", "os": "linux",
 "config": {"User": "65532:65532", "Entrypoint": ["/batchgate"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(pack "$work/root" batchgate | digest)"]}}
JSON
)
manifest=$(store <<JSON
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
 "config": {$(describe config.v1+json "$config")}, "layers": [{$(describe layer.v1.tar+gzip "$layer")}]}
JSON
)
echo '{"imageLayoutVersion": "1.0.0"}' >"$work/image/oci-layout"
cat >"$work/image/index.json" <<JSON
{"schemaVersion": 2, "manifests": [{$(describe manifest.v1+json "$manifest"),
 "annotations": {"org.opencontainers.image.ref.name": "$version", "io.containerd.image.name": "$name"}}]}
JSON
cat >"$work/image/manifest.json" <<JSON
[{"Config": "blobs/sha256/$config", "RepoTags": ["$name"], "Layers": ["blobs/sha256/$layer"]}]
JSON
pack "$work/image" blobs index.json manifest.json oci-layout >"$archive"
echo "$archive holds batchgate:$version"
