#!/usr/bin/env bash
# Runs the tests that need no root, and writes each one's time to target/test-times.txt, slowest first.
set -euo pipefail
cd "$(dirname "$0")/../.."

# The tests of each of these modules take turns on a cluster of their own. Among the others they would block every thread.
in_turns=(lost_from_sight:: walk_throughs::)
# Most tests only wait.
threads=8
# The control planes take most of the CPU. With this they trade memory for less garbage collection.
export GOGC=400

# The test harness reports times only as an unstable option, which the variable allows.
run() {
  cargo test --workspace --locked --config "target.'cfg(unix)'.runner='env RUSTC_BOOTSTRAP=1'" \
    "$@" -Z unstable-options --report-time
}

run_side_by_side() {
  local module pid pids=() skipped=() status=0
  for module in "${in_turns[@]}"; do
    run --test e2e -- --test-threads=2 "$module" &
    pids+=($!)
    skipped+=(--skip "$module")
  done
  run --no-fail-fast -- --test-threads="$threads" "${skipped[@]}" || status=1
  for pid in "${pids[@]}"; do
    wait "$pid" || status=1
  done
  return "$status"
}

cargo test --workspace --locked --no-run
status=0
run_side_by_side | tee target/tests.log || status=1
sed --quiet --regexp-extended 's/^test (\S+) .* <([0-9.]+)s>$/\2 \1/p' target/tests.log |
  sort --numeric-sort --reverse >target/test-times.txt
if ((status != 0)); then
  echo "Some tests failed:" >&2
  grep --fixed-strings ' ... FAILED' target/tests.log >&2
fi
exit "$status"
