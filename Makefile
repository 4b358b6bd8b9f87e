.PHONY: test lint demo cluster build tools

export CARGO_TARGET_DIR := $(CURDIR)/target

test: lint build ## Everything that CI runs
	cargo test --workspace --locked

lint: tools
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- --deny warnings
	.tools/env/bin/shellcheck .ci/run tests/scripts/*.sh

demo: build ## Real Spark jobs take turns in a queue
	@target/debug/demo

cluster: build ## Keeps the local cluster up until Ctrl-C
	@target/debug/cluster

build: tools
	cargo build --workspace --locked

tools:
	@tests/scripts/install-tools.sh
