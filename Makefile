PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/bin

# Generated code refuses a runtime older than its generator, so this one is old and lives apart.
GENERATOR := grpcio-tools==1.66.2
OLDEST_TESTS := cli evolve importers autoscaler client/test_jobs.py store/test_trips.py store/test_blobs.py \
  $(addprefix rollout/test_,compiled.py mujoco.py fallbacks.py plain_loop.py seeding.py) \
  access/test_tokens.py checkpoints/test_callback.py compatibility/test_files.py statistics \
  monitoring/test_commands.py
OLDEST_PYTEST := PATH="$(CURDIR)/.venv-oldest/bin:$$PATH" PYTHONDONTWRITEBYTECODE= \
  NUMBA_CACHE_DIR="$(CURDIR)/.venv-oldest/kernels" pytest --numprocesses 2 --dist loadfile
# An old MuJoCo sets no timers.
OLDEST_SKIPS := --deselect tests/rollout/test_mujoco.py::test_mujocos_own_timers_are_left_running

.PHONY: demo redis grpcurl servers test test-all test-oldest test-rllib lint format protos docs chaos bench clean

demo: .venv/.product  ## Evolve a controller, with no server
	@$(BIN)/evalfleet demo

redis: | $(BIN)/python  ## Obtain redis-server, and put it where `evalfleet up` finds it
	@scripts/obtain redis-server
	@[ ! -e .tools/bin/redis-server ] || ln -sf ../../.tools/bin/redis-server $(BIN)

servers:
	@scripts/obtain weed seaweedfs || echo "Without SeaweedFS, the tests of S3 are skipped."
	@scripts/obtain nginx || echo "Without nginx, the tests of proxies are skipped."

grpcurl:
	@scripts/obtain grpcurl || echo "Without grpcurl, the tests that need it are skipped."

test: .venv/.dev redis grpcurl  ## Run the quick tests, on a Redis of their own
	$(BIN)/pytest -m "not slow" $(ARGS)

test-all: .venv/.dev redis grpcurl servers  ## Run all that `make test` leaves out: the tests in tests/slow.txt
	$(BIN)/pytest -m slow $(ARGS)

test-oldest: .venv-oldest/.oldest redis  ## Run the tests that lean on dependencies, with each at its floor
	$(OLDEST_PYTEST) -m "not slow" $(addprefix tests/,$(OLDEST_TESTS)) $(OLDEST_SKIPS) $(ARGS)
	$(OLDEST_PYTEST) tests/own tests/rollout/test_atari_steps.py $(ARGS)

test-rllib: .venv/.dev .venv-rllib/.rllib  ## Train with RLlib, which pins another Gymnasium, in a network namespace
	EVALFLEET_TEST_RLLIB_PYTHON=$(CURDIR)/.venv-rllib/bin/python $(BIN)/pytest tests/examples/test_training_loops.py -k rllib $(ARGS)

lint: .venv/.dev .venv-protoc/.protoc  ## Check style, types, the direction of imports and the generated code
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	scripts/generate-protos --check
	$(BIN)/python -m scripts.reference --check

format: .venv/.dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

protos: .venv/.dev .venv-protoc/.protoc  ## Regenerate services/evalfleet/v1 from protos/
	scripts/generate-protos

docs: .venv/.dev  ## Regenerate docs/reference from the code, the protos and the chart
	$(BIN)/python -m scripts.reference

chaos: .venv/.dev redis  ## Make every part fail, 1,000 times, under continuous jobs
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/.dev .venv-peers/.peers redis  ## Time the service beside its peers: a table and a chart in build/benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .venv-cuda .venv-oldest .venv-peers .venv-protoc .venv-rllib .tools build

-include deploy.mk gpu.mk

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	  "evalfleet needs Python 3.11 or later. Try: make PYTHON=python3.11 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev,cuda,warp,mujoco,box2d,atari,kubernetes,onnx,pandas,qd,sb3,video,teams]"
	@touch $@ .venv/.product

# Bytecode is left to the tests, which import a small part of what is installed.
.venv-oldest/.oldest: pyproject.toml scripts/floors
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/python scripts/floors > .venv-oldest/floors.txt
	.venv-oldest/bin/pip install --quiet --no-compile --constraint .venv-oldest/floors.txt \
	  --editable ".[mujoco,box2d,atari,kubernetes,onnx,pandas,qd,sb3,video,teams,torch]" \
	  hypothesis pytest pytest-timeout pytest-xdist pyyaml sb3-contrib trustme
	@touch $@

.venv-rllib/.rllib: pyproject.toml
	$(PYTHON) -m venv .venv-rllib
	.venv-rllib/bin/pip install --quiet --editable . "ray[rllib]~=2.61.0" torch==2.13.0
	@touch $@

.venv-protoc/.protoc: Makefile
	$(PYTHON) -m venv .venv-protoc
	.venv-protoc/bin/pip install --quiet $(GENERATOR)
	@touch $@

.venv-peers/.peers: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	@touch $@
