#!/usr/bin/env bash
# Prints install.yaml: the chart with its default values, and its namespace. Any arguments are for Helm.
set -euo pipefail
cd "$(dirname "$0")"

cat <<'EOF'
# Rendered from the chart by `make manifests`. Run `batchgate release` before you delete these objects.
apiVersion: v1
kind: Namespace
metadata:
  name: batchgate-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
EOF
../.tools/env/bin/helm template batchgate chart --namespace batchgate-system --no-hooks --kube-version 1.30.0 "$@"
