#!/usr/bin/env bash
# Builds a commit of this repository, and leaves its batchgate, its chart and its install.yaml in a folder.
# A second run does nothing.
set -euo pipefail

if (($# != 2)); then
  echo "usage: $0 COMMIT FOLDER" >&2
  exit 2
fi
commit=$1
folder=$(realpath --canonicalize-missing "$2")
cd "$(dirname "$0")/../.."

if [[ -x $folder/batchgate && -d $folder/chart ]]; then
  exit 0
fi
if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "The released commit $commit is not in this repository's history." >&2
  echo "In a shallow clone, run: git fetch --unshallow" >&2
  exit 1
fi

work=$folder/work
rm -rf "$work"
mkdir -p "$work/source" "$work/target/debug"
git archive "$commit" | tar -x -C "$work/source"

# The build has a target folder of its own, so cargo never mixes its crates with today's. It starts with
# copies of the compiled dependencies, and cargo compiles again those whose version or features differ.
# So it takes today's optimisation level.
if [[ -d target/debug/deps ]]; then
  (
    cd target/debug
    find .fingerprint build deps -mindepth 1 -maxdepth 1 ! -name '*batchgate*' \
      \( -type d -o -name 'lib*' -o -name '*.d' \) \
      -exec cp --archive --parents --reflink=auto --target-directory="$work/target/debug" {} +
  )
fi
(cd "$work/source" && CARGO_TARGET_DIR=$work/target CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_OPT_LEVEL=1 \
  cargo build --workspace --locked --bin batchgate)

mv "$work"/source/manifests/{install.yaml,chart} "$work/target/debug/batchgate" "$folder"
rm -rf "$work"
