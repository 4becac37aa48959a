# Each target sets up what it needs. Only Python 3.11+ and make must be there already.

IS_RECENT := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c '$(IS_RECENT)' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --quiet --disable-pip-version-check
VENV := .venv/.installed
CLIS := $(if $(shell command -v npm),.clis/.installed)

# The newest Python that ADK supports. conda-forge's builds lack calls that most others have.
CONDA_PYTHON := 3.15
MAMBA ?= $(firstword $(shell for name in micromamba mamba conda; do command -v $$name || :; done))

define conda_env
	@test -n "$(MAMBA)" || { echo "conda-forge is needed: install micromamba, mamba or conda" >&2; exit 1; }
	rm -rf $(1)
	"$(MAMBA)" create --quiet --yes --prefix "$(CURDIR)/$(1)" --override-channels --channel conda-forge $(2)
endef

MODEL := HuggingFaceTB/SmolLM2-360M-Instruct

# One more than the cores, as many tests spend their time waiting.
JOBS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)

# Only from make's command line, as some agent CLIs set AGENT for the commands that they run.
DEMO_AGENT := $(if $(filter command line,$(origin AGENT)),$(AGENT))

.PHONY: help demo test test-containers test-oldest-adk test-install test-conda test-model bench lint format pin docs screenshot

help:
	@echo "make demo          repair a small project until its tests pass; needs no account"
	@echo "make demo AGENT=codex  the same with an agent CLI of yours"
	@echo "make test          run the tests; ARGS='-k codex' goes to pytest"
	@echo "make test-containers  run the tests that need podman; needs root"
	@echo "make test-oldest-adk  run the ADK tests on the oldest google-adk that we support"
	@echo "make test-install  install from a wheel and from git, and run both on the real CLIs"
	@echo "make test-conda    the same on conda-forge's Python $(CONDA_PYTHON); needs micromamba"
	@echo "make test-model    run typed answers on a small real model; needs micromamba"
	@echo "make bench         measure beside ainvoke and Headless; ARGS=warm runs one benchmark"
	@echo "make lint          check style, types, import layers and import circles"
	@echo "make format        fix style, and regenerate docs/reference/ and the typed keywords"
	@echo "make pin           add new public names and flags to tests/public_api.txt"
	@echo "make docs          build the manual as a site in site/html; fails on a broken link"
	@echo "make screenshot    draw the README's picture from a new run"

demo: $(VENV)
	@$(BIN)/python examples/demo/verified_change.py $(DEMO_AGENT)

test: $(VENV) $(CLIS)
	tests/sealed $(BIN)/pytest -n $(JOBS) --dist worksteal $(ARGS)

test-containers: $(VENV) $(CLIS)
	$(AS_ROOT) tests/sealed-containers $(BIN)/python -B -m pytest -p no:cacheprovider \
		tests/places/test_container.py tests/places/test_container_real.py $(ARGS)

test-oldest-adk: .venv-oldest/.installed $(CLIS)
	tests/sealed .venv-oldest/bin/pytest -n auto -k "not real_cli or lent_tools" \
		tests/adk tests/serving tests/backends/codex/test_lent_tools.py \
		tests/typing/test_checkers.py::test_the_agents_keywords_are_its_fields $(ARGS)

test-install: $(VENV) $(CLIS)
	tests/install/run $(BIN)/python

test-conda: $(VENV) $(CLIS) .venv-conda/.installed
	tests/install/run .venv-conda/bin/python

.venv-conda/.installed: Makefile
	$(call conda_env,.venv-conda,python=$(CONDA_PYTHON))
	@touch $@

test-model: $(VENV) $(CLIS) .model/model.gguf
	tests/sealed $(BIN)/pytest tests/model/test_real_model.py $(ARGS)

.model/model.gguf: tests/model/convert.py
	$(call conda_env,.model/env,'llama.cpp=9222=cpu*' gguf safetensors ml_dtypes huggingface_hub)
	.model/env/bin/python tests/model/convert.py $(MODEL) $@.part
	mv $@.part $@

bench: $(VENV) .clis/.installed .peers/.installed
	tests/sealed $(BIN)/python benchmarks/run.py $(ARGS)

.peers/.installed: | $(VENV)
	npm install --silent --no-package-lock --prefix .peers @roberttlange/headless@0.5.0
	$(PIP) install --target .peers/python ainvoke
	@touch $@

# import-linter needs launcher/ where the wheel puts it, inside the package, so it reads a copy.
lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@copy=$$(mktemp -d) && trap 'rm -rf "$$copy"' EXIT && \
		cp -R adk_exec pyproject.toml "$$copy" && cp -R launcher "$$copy/adk_exec" && \
		cd "$$copy" && "$(CURDIR)/$(BIN)/lint-imports" --no-cache

format: $(VENV)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/python docs/generate_keywords.py
	$(BIN)/python docs/generate_reference.py

pin: $(VENV)
	PYTHONPATH=tests:docs $(BIN)/python tests/test_compatibility.py

docs: $(VENV)
	rm -rf site && mkdir -p site/source
	cp -R README.md CONTRIBUTING.md LICENSE docs examples site/source
	mv site/source/docs/zensical.toml site
	cd site && ../$(BIN)/zensical build --strict

screenshot: $(VENV) .clis/.installed
	tests/sealed $(BIN)/python docs/screenshot.py

# A recent pip resolves our dependencies in under half the time of Python 3.11's own.
$(BIN)/pip:
	@"$(PYTHON)" -c '$(IS_RECENT)' 2>/dev/null || \
		{ echo "Python 3.11 or later is needed; name yours with PYTHON=/path/to/python" >&2; exit 1; }
	"$(PYTHON)" -m venv .venv
	$(PIP) install --upgrade pip

$(VENV): pyproject.toml setup.py | $(BIN)/pip
	$(PIP) install --editable '.[dev]'
	@touch $@

.venv-oldest/.installed: pyproject.toml setup.py | $(BIN)/pip
	$(BIN)/python -m venv --without-pip .venv-oldest
	$(PIP) --python .venv-oldest install \
		--editable '.[a2a]' google-adk==2.5.0 mcp==1.27.0 hypothesis pytest-timeout pytest-xdist
	@touch $@

.clis/.installed: tests/clis/package.json tests/clis/install
	tests/clis/install
	@touch $@
