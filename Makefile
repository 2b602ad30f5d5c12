# Needs make and Python 3.10 or later, and Rust for all but `deploy ZIP=...`. Every other tool is pinned, in .tools/.

EVENT ?= events/schedule.json
STACK ?= ecs-headroom
ARCH ?= x86_64
PYTHON3 ?= python3

VENV := .tools/venv
AIRFLOW := .tools/airflow
TOFU := .tools/tofu
BIN := $(CURDIR)/$(VENV)/bin
PYTHON := "$(BIN)/python"
REQUIREMENTS := scripts/requirements
PINS := $(REQUIREMENTS)/pins.txt
INSTALL := $(PYTHON) -m pip install --quiet --disable-pip-version-check --constraint $(PINS)
TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
SAM := PATH="$(BIN):$$PATH" SAM_CLI_TELEMETRY=0 sam
SAM_DEPLOY = $(SAM) deploy --stack-name "$(STACK)" --resolve-s3 --capabilities CAPABILITY_IAM --confirm-changeset \
	--no-fail-on-empty-changeset
PREBUILT := .aws-sam/prebuilt/template.yaml

# Only `deploy` may reach an account. Everything else gets keys that open nothing and a closed local port.
OFFLINE := env -u AWS_PROFILE -u AWS_SESSION_TOKEN AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing \
	AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true AWS_ENDPOINT_URL=http://127.0.0.1:9 \
	DD_URL=http://127.0.0.1:9

.PHONY: help run test lint build deploy dist dist-check airflow terraform soak bench derived interfaces binary
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' Makefile

run: $(VENV)/run.installed binary ## Run the Lambda against a mock account; EVENT=events/fit.json sends another event
	@$(OFFLINE) $(PYTHON) -m scripts.run "$(EVENT)"

test: $(VENV)/test.installed binary ## Run the Rust tests, then the Python tests against moto
	@$(OFFLINE) cargo test --locked
	@$(OFFLINE) $(PYTHON) -m pytest

lint: $(VENV)/lint.installed ## Check the Rust, the Python and the templates
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	@$(OFFLINE) $(PYTHON) -m scripts.template > .tools/transformed.json
	@$(OFFLINE) "$(BIN)/cfn-lint" --include-checks I --template template.yaml .tools/transformed.json examples/*.yaml

build: $(VENV)/deploy.installed ## Build the Lambda into .aws-sam/; ARCH=arm64 for Graviton
	@$(OFFLINE) $(SAM) build --parameter-overrides Architecture=$(ARCH)

# Architecture is always passed, or the stack would keep its last value under a binary built for another.
deploy: $(if $(ZIP),$(VENV)/sam.installed,build) ## Deploy with SAM; ZIP=prebuilt.zip STACK=name PARAMETERS='Dashboard=true ...'
ifdef ZIP
	architecture=$$($(PYTHON) -m scripts.prebuilt "$$ZIP" $(PREBUILT)) && \
		$(SAM_DEPLOY) --template-file $(PREBUILT) --parameter-overrides "$$PARAMETERS Architecture=$$architecture"
else
	$(SAM_DEPLOY) --parameter-overrides "$$PARAMETERS Architecture=$(ARCH)"
endif

dist: $(VENV)/dist.installed ## Build the release files into dist/; TARGETS=x86_64-unknown-linux-gnu builds only that
	@$(OFFLINE) PATH="$(BIN):$$PATH" $(PYTHON) -m scripts.dist $(TARGETS) $(CARGO_FLAGS)

dist-check: $(VENV)/test.installed $(VENV)/sam.installed ## Install and run what dist/ holds; needs x86_64 Linux and qemu-aarch64
	@$(OFFLINE) $(PYTHON) -m pytest -m dist

airflow: $(AIRFLOW)/installed $(VENV)/test.installed binary ## Load and run the example DAG in a real Airflow
	@$(OFFLINE) AIRFLOW_BIN="$(CURDIR)/$(AIRFLOW)/bin" $(PYTHON) -m pytest -m airflow

terraform: $(TOFU)/installed $(VENV)/test.installed binary ## Apply the Terraform module and examples to moto; needs micromamba
	@$(OFFLINE) TOFU_PREFIX="$(CURDIR)/$(TOFU)" $(PYTHON) -m pytest -m terraform

soak: ## Run the scaling simulation over 100,000 seeds
	@$(OFFLINE) cargo test --locked --config 'profile.dev.package.ecs-headroom.opt-level=2' --test it -- --ignored soak --nocapture

bench: $(VENV)/run.installed ## Measure the release binary; PARTS='baseline growth' runs only those
	cargo build --release --locked
	@$(OFFLINE) HEADROOM_BIN="$(TARGET_DIR)/release/ecs-headroom" $(PYTHON) benches/simulate.py
	@$(OFFLINE) HEADROOM_BIN="$(TARGET_DIR)/release/ecs-headroom" PYTHON=$(PYTHON) cargo bench --locked --profile dev --bench pass -- $(PARTS)

derived: $(VENV)/test.installed ## After a change to template.yaml, bring terraform/ and examples/iam/ in line
	@$(OFFLINE) $(PYTHON) -m scripts.derive

interfaces: $(VENV)/run.installed ## Rewrite the table of network interfaces from moto's data
	@$(OFFLINE) $(PYTHON) -m scripts.interfaces

binary:
	cargo build --locked

$(VENV)/pyvenv.cfg:
	@$(PYTHON3) -c 'import sys; sys.exit(sys.version_info < (3, 10))' || \
		{ echo "The tools need Python 3.10 or later. Name one with: make PYTHON3=python3.12 ..." >&2; exit 1; }
	$(PYTHON3) -m venv $(VENV) || { rm -rf $(VENV); exit 1; }

$(VENV)/%.installed: $(REQUIREMENTS)/%.txt $(PINS) $(VENV)/pyvenv.cfg
	@echo "Installing $< into $(VENV)"
	@$(INSTALL) --requirement $<
	@touch $@

# Its local runtime needs no Zig, which is the largest download of all.
$(VENV)/runtime.installed: $(PINS) $(VENV)/pyvenv.cfg
	@$(INSTALL) --no-deps cargo-lambda
	@touch $@

$(VENV)/run.installed: $(VENV)/runtime.installed
$(VENV)/test.installed: $(VENV)/run.installed
$(VENV)/lint.installed: $(VENV)/test.installed
$(VENV)/deploy.installed: $(VENV)/sam.installed

# Apart from the rest, because Airflow and SAM want different versions of the same libraries.
$(AIRFLOW)/installed: $(REQUIREMENTS)/airflow.txt $(REQUIREMENTS)/airflow-pins.txt
	$(PYTHON3) -m venv $(AIRFLOW)
	$(AIRFLOW)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $< --constraint $(word 2,$^)
	@touch $@

$(TOFU)/installed:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(TOFU)" --channel conda-forge opentofu=1.11.5 terraform-provider-aws=6.46.0
	@touch $@
