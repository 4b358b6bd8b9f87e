.PHONY: test lint manifests image dist chaos bench interop test-node test-outage test-resize test-rapids test-ui test-upgrade demo cluster build tools

export CARGO_TARGET_DIR := $(CURDIR)/target

# The commit of each release, oldest first, as in tests/tests/upgrade/release.rs.
RELEASES := 07880c12327775252a2fa0d0418e72b13e87de6a 4f9bdf6cc6d3b450260146554ffacf8edb4aa4ca
LAST_RELEASE := $(lastword $(RELEASES))

ARCHITECTURE := $(subst x86_64,amd64,$(subst aarch64,arm64,$(shell uname -m)))

# The scenarios of the end-to-end suite that `make interop` runs again, on the real Kueue and Volcano.
ON_AN_ORDINARY_SITE := $(addprefix conformance::,elastic quotas resizing shrunk sidecars steering stuck)

TSC := .tools/web/bin/node .tools/web/lib/node_modules/typescript/bin/tsc

HAS_APACHE := $(wildcard $(BATCHGATE_PEERS)/lib/apache-spark-operator)

test: lint ## The linters, and the tests that need no root
	tests/scripts/run-tests.sh

lint: tools
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- --deny warnings
	.tools/env/bin/shellcheck $$(git ls-files .ci/run '*.sh')
	.tools/env/bin/actionlint -shellcheck .tools/env/bin/shellcheck
	.tools/env/bin/cargo-deny --locked check licenses sources
	.tools/env/bin/helm lint --strict --quiet --kube-version 1.30.0 manifests/chart
	tests/scripts/install-tools.sh web
	cd cli/src/ui/web && $(CURDIR)/.tools/web/bin/biome check --error-on-warnings
	$(TSC) --allowJs --checkJs --strict --noEmit --target es2023 --module es2022 cli/src/ui/web/*.js
	manifests/render.sh | diff manifests/install.yaml - || { echo 'Run `make manifests`.'; exit 1; }

manifests: tools ## Renders install.yaml from the chart
	manifests/render.sh >manifests/install.yaml

image: ## Builds target/image.tar, with no daemon
	manifests/static-binary.sh target/static/batchgate
	manifests/image.sh target/static/batchgate target/image.tar $(ARCHITECTURE)

dist: tools ## Writes the files of a release into target/dist; IMAGE and DOWNLOADS say where they will be published
	manifests/static-binary.sh target/static/batchgate
	rm -rf target/dist
	manifests/dist.sh target/dist $(ARCHITECTURE)=target/static/batchgate

chaos: build ## The long fault run, and a long run on crowded nodes; SEED repeats one
	cargo test --workspace --locked --test e2e -- --ignored --nocapture --test-threads=2 two_hundred_kills a_thousand_runs a_hundred_gangs keeps_its_place_however_long

test-upgrade: build ## Upgrades from each release while jobs run; RECORD=0.2.0 records that one's objects again
	for commit in $(RELEASES); do tests/scripts/build-released.sh $$commit target/released/$$commit || exit; done
	cargo test --workspace --locked --test upgrade -- --ignored

test-ui: build ## The web page in a real Chromium, with screenshots in target/screenshots; ONLY picks tests
	$(if $(BATCHGATE_PEERS),,@echo 'Not run, for want of $$BATCHGATE_PEERS: the test with the real Kueue.')
	cargo test --workspace --locked --test ui -- --ignored --test-threads=1 $(if $(BATCHGATE_PEERS),,--skip real_kueue) $(ONLY)

# Needs root, and asks sudo for it. The tests share the node, so they take turns.
# The last release is built only if the test that upgrades from it is among those that run.
test-node: build image ## The image and the chart as real pods, on a real kubelet; ONLY picks tests
	tests/scripts/node/install.sh
	if cargo test --workspace --locked --test node -- --ignored --list $(ONLY) | grep '^upgrade::'; then \
	  tests/scripts/build-released.sh $(LAST_RELEASE) target/released/$(LAST_RELEASE); \
	fi
	$(if $(BATCHGATE_PEERS),,@echo 'Not run, for want of $$BATCHGATE_PEERS: the tests with Kueue and KubeRay.')
	BATCHGATE_RELEASED=target/released/$(LAST_RELEASE) cargo test --workspace --locked --test node \
	  --config "target.'cfg(unix)'.runner='$(CURDIR)/tests/scripts/with-node.sh'" \
	  -- --ignored --test-threads=1 $(if $(BATCHGATE_PEERS),,--skip peers::) $(ONLY)

bench: tools ## Measures the image's binary, prints the figures and writes target/bench.json; ONLY picks parts
	manifests/static-binary.sh target/static/batchgate
	manifests/static-binary.sh target/static/bench batchgate-tests
	@BATCHGATE_BINARY=target/static/batchgate target/static/bench

# Needs root, and asks sudo for it.
.PHONY: bench-slurm
bench-slurm: build ## Times a Spark job on the real Slurm
	tests/scripts/with-schedulers.sh ONLY=slurm target/debug/bench

demo: build ## Real Spark jobs take turns in a queue
	@target/debug/demo

cluster: build ## Keeps the local cluster up until Ctrl-C
	@target/debug/cluster

build: tools
	cargo build --workspace --locked

tools:
	@tests/scripts/install-tools.sh

# spark-operator's webhook cannot be bound to loopback, so the suite gets a network that has no more.
interop: build ## The scenarios against the real programs in $BATCHGATE_PEERS
	$(if $(HAS_APACHE),,@echo "Not run, for want of its jars in \$$BATCHGATE_PEERS: the test with Apache's Spark operator.")
	tests/scripts/install-airflow.sh
	cargo test --workspace --locked --test interop --no-run
	unshare --map-root-user --net sh -c 'ip link set lo up && \
	  cargo test --workspace --offline --test interop -- --include-ignored --test-threads=1 $(if $(HAS_APACHE),,--skip apaches_operator) $(ONLY)'
	$(if $(ONLY),,BATCHGATE_REAL_BACKENDS=1 cargo test --workspace --locked --test e2e -- $(ON_AN_ORDINARY_SITE) --skip a_later_event)
	$(if $(ONLY),,BATCHGATE_REAL_BACKENDS=1 cargo test --workspace --locked --test e2e -- --include-ignored room:: --skip conformance --skip no_limit --skip a_hundred_gangs --skip however_long --skip has_been_evicted)

test-outage: build ## The real Spark, 4.2 or later, in $BATCHGATE_SPARK runs through an outage of the webhook
	cargo test --workspace --locked --test e2e -- --ignored without_the_webhook

test-resize: build ## The same Spark's ExecutorResizePlugin enlarges an executor within its queue
	cargo test --workspace --locked --test e2e -- --ignored real_resize_plugin

test-rapids: build ## Loads the real RAPIDS jar that $RAPIDS_JAR names
	cargo test --workspace --locked --test e2e -- --ignored real_rapids

# Needs root, and asks sudo for it. The tests look at all processes of one account, so they take turns.
.PHONY: test-hpc
test-hpc: build ## Real Spark jobs on real Slurm and HTCondor, by `run` and over SSH
	$(if $(BATCHGATE_PEERS),,@echo 'Not run, for want of $$BATCHGATE_PEERS: the test beside spark-operator.')
	cargo test --workspace --locked --test hpc \
	  --config "target.'cfg(unix)'.runner='$(CURDIR)/tests/scripts/with-schedulers.sh'" \
	  -- --include-ignored --test-threads=1 $(if $(BATCHGATE_PEERS),,--skip operator::) $(ONLY)
