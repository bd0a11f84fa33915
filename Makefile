# Each target sets up its own environment, so only Python 3.11 or later and make are needed.
PYTHON ?= python3
PIP := -m pip install --quiet --disable-pip-version-check

# The CUDA extra that suits the NVIDIA driver, if there is one.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: *\([0-9]*\).*/\1/p')
COMMA := ,
EXTRA := $(if $(CUDA),$(if $(filter 12,$(CUDA)),$(COMMA)cuda12,$(if $(filter 10 11,$(CUDA)),,$(COMMA)cuda13)))

.PHONY: demo test lint docs

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py

test: .venv/ready
	GPUENSEMBLE_REQUIRE_PACKAGES=1 .venv/bin/python -m pytest -m "not gpu" -q -n 2 --dist loadfile

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

docs: .venv/ready
	.venv/bin/mkdocs build --strict

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) "pip>=25.1"
	.venv/bin/python $(PIP) --editable ".[cli,dask,export,plot]" --group test --group lint --group docs
	touch $@

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python $(PIP) --editable ".[cli,plot$(EXTRA)]"
	touch $@
