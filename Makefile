PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/bin

.PHONY: demo test lint format protos chaos bench clean

demo: .venv/.product  ## Score a population, with no server
	@$(BIN)/evalfleet demo

test: .venv/.dev  ## Run the tests, on a Redis of their own
	@scripts/obtain redis-server
	@scripts/obtain grpcurl || echo "Without grpcurl, the tests that need it are skipped."
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev  ## Check style, types, the direction of imports and the generated code
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	scripts/generate-protos --check

format: .venv/.dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

protos: .venv/.dev  ## Regenerate services/evalfleet/v1 from protos/
	scripts/generate-protos

chaos: .venv/.dev  ## Kill and freeze every part, 200 times, under continuous jobs
	@scripts/obtain redis-server
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/.dev .venv-peers/.peers  ## Time the service beside its peers
	@scripts/obtain redis-server
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .venv-peers .tools build

-include deploy.mk

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	  "evalfleet needs Python 3.11 or later. Try: make PYTHON=python3.11 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev,mujoco,box2d,kubernetes,sb3,plot,video,teams]"
	@touch $@ .venv/.product

.venv-peers/.peers: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	@touch $@
