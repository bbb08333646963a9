# Each target sets up what it needs, in .venv and .cache.

PYTHON ?= $(shell for name in python3 python3.15; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null \
	&& echo $$name && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
export SYNTHBENCH := $(CURDIR)/.cache/synthbench/bin/synthbench
export RELEASED_DOXA := $(CURDIR)/.cache/release/bin/doxa

.PHONY: demo test test-slow lint bench constraints

demo: .venv/.base
	$(BIN)/doxa run examples/gss2024/study.toml

test: .venv/.dev
	@scripts/install-servers
	$(BIN)/pytest --numprocesses 3

test-slow: .venv/.dev $(SYNTHBENCH)
	@scripts/install-servers
	@scripts/install-models
	@scripts/install-service-tools
	$(BIN)/pytest -m slow
	$(BIN)/python -m benchmarks.intervals --quick

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev $(SYNTHBENCH) $(RELEASED_DOXA)
	@scripts/install-servers
	for name in intervals sampling budget silent_faults resilience faults scale reuse interfaces parsing scoring \
		panels importing reviews service; do $(BIN)/python -m benchmarks.$$name || exit; done

constraints:
	uv pip compile pyproject.toml --all-extras --universal --upgrade --python-version 3.15 \
		--no-header --no-annotate --quiet --output-file constraints.txt

.venv/.base: pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "Doxa needs Python 3.15 or newer." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q doxa core scheduler scoring worker
	@touch $@

.venv/.dev: .venv/.base
	$(INSTALL) --editable '.[dev]'
	@touch $@

$(SYNTHBENCH):
	$(PYTHON) -m venv .cache/synthbench
	.cache/synthbench/bin/pip install --quiet synthbench-eval==0.20.0 openai==3.80.0

$(RELEASED_DOXA):
	$(PYTHON) -m venv .cache/release
	.cache/release/bin/pip install --quiet 'doxa @ git+file://$(CURDIR)@9cfc344'
