#!/usr/bin/env bash
# load-image.sh FOLDER NAME:TAG CONFIG-JSON makes an image of a folder, and gives it to the node.
set -euo pipefail
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

tar --create --owner=0 --group=0 --numeric-owner --directory "$1" --file "$work/layer.tar" .
printf '{"architecture": "amd64", "os": "linux", "config": %s, "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
  "$3" "$(sha256sum <"$work/layer.tar" | cut -d ' ' -f 1)" >"$work/config.json"
printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": ["layer.tar"]}]' "$2" >"$work/manifest.json"
tar --create --directory "$work" manifest.json config.json layer.tar | "$BATCHGATE_NODE/in-node" ctr images import - >/dev/null
