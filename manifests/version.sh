#!/usr/bin/env bash
# Prints the version that is being built, which is the image's tag.
set -euo pipefail
sed --quiet 's/^appVersion: //p' "$(dirname "$0")/chart/Chart.yaml"
