#!/usr/bin/env bash
# Builds a batchgate that needs no shared library, and copies it to $1.
set -euo pipefail
destination=$(realpath --canonicalize-missing "$1")
cd "$(dirname "$0")/.."

# Naming the target keeps the flag away from build scripts and macros, which cannot be static.
target=$(rustc --print host-tuple)
RUSTFLAGS='-C target-feature=+crt-static' \
  cargo build --release --locked --package batchgate --target "$target" --target-dir target
install -D --mode=755 "target/$target/release/batchgate" "$destination"
