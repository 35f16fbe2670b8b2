# The GPU's targets. docs/how-to/use-a-gpu.md explains them.

# The Python of the GPU machine, which has torch, and its version, for which wheels are gathered.
GPU_PYTHON ?= python3
GPU_PYTHON_VERSION ?= 3.12
# From this Python on, pip would pick a NumPy that numba-cuda cannot use.
NEW_PYTHON ?= python3.12

WHEELS := build/gpu-wheels
MOST_WHEEL_BYTES := 60000000
GPU_SITE := build/gpu-site
DOWNLOAD := $(PYTHON) -m pip download --quiet --no-deps --only-binary :all: --dest $(WHEELS) \
  --python-version $(GPU_PYTHON_VERSION) \
  $(foreach glibc,2_28 2_27 2_24 2_17,--platform manylinux_$(glibc)_x86_64) --platform manylinux2014_x86_64
ON_GPU := PYTHONPATH=$(CURDIR)/services:$(CURDIR)/$(GPU_SITE) PYTHONUNBUFFERED=1 $(GPU_PYTHON)
# With REHEARSE=1 they run on the simulated device.
GPU_TEST_SETTINGS := EVALFLEET_TEST_GPU=$(if $(REHEARSE),,1)

.PHONY: gpu-wheels warp-wheel gpu-site test-gpu bench-gpu test-warp test-cuda-extra

gpu-wheels:  ## Gather what a GPU machine with no network lacks, in build/gpu-wheels: under 60 MB
	rm -rf $(WHEELS)
	$(DOWNLOAD) --requirement benchmarks/requirements-gpu.txt
	@bytes=$$(cat $(WHEELS)/* | wc -c); echo "$(WHEELS) holds $$bytes bytes."; [ $$bytes -lt $(MOST_WHEEL_BYTES) ]

warp-wheel:  ## Add Warp to those wheels, which is 150 MB more
	$(DOWNLOAD) "warp-lang>=1.20,<1.21"

gpu-site:
	@[ -d $(WHEELS) ] || { echo "$(WHEELS) is missing: run 'make gpu-wheels' where there is a network."; exit 1; }
	rm -rf $(GPU_SITE)
	$(GPU_PYTHON) -m pip install --quiet --no-index --no-deps --no-compile --target $(GPU_SITE) $(WHEELS)/*.whl
	@# Python reads a package's .pth file, which numba-cuda relies on, only in a site folder.
	echo 'import os, site; site.addsitedir(os.path.dirname(__file__))' > $(GPU_SITE)/sitecustomize.py

test-gpu: gpu-site  ## Run tests/gpu on this machine's GPU, from those wheels. It needs no network
	$(GPU_TEST_SETTINGS) $(ON_GPU) -m pytest tests/gpu --ignore tests/gpu/test_ptx.py $(ARGS)

bench-gpu: gpu-site  ## Time this machine's GPU beside gymnax and bare MuJoCo Warp, in the same way
	$(ON_GPU) -m benchmarks.gpu $(if $(REHEARSE),--rehearse) $(ARGS)

test-warp: .venv/.dev  ## Run every MuJoCo task, and trained agents, on MuJoCo Warp's CPU device
	EVALFLEET_TEST_WARP=1 $(BIN)/pytest tests/gpu/test_warp.py $(ARGS)

test-cuda-extra:  ## Install the cuda extra on NEW_PYTHON, all but torch, and compile a kernel
	$(NEW_PYTHON) -m venv .venv-cuda
	.venv-cuda/bin/python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	  print(*project["optional-dependencies"]["cuda"], sep="\n")' | grep -v ^torch > .venv-cuda/extra.txt
	.venv-cuda/bin/pip install --quiet --no-compile --editable . --requirement .venv-cuda/extra.txt
	.venv-cuda/bin/python -m tests.gpu.without_torch
