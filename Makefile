PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install -c constraints.txt

# llama.cpp is compiled on install: with CUDA if there is a card and its compiler, with Metal on a Mac.
CUDA := $(shell nvidia-smi -L >/dev/null 2>&1 && command -v nvcc >/dev/null && echo -DGGML_CUDA=on)
METAL := $(if $(filter Darwin-arm64,$(shell uname -s)-$(shell uname -m)),-DGGML_METAL=on)
CMAKE_ARGS ?= -DLLAVA_BUILD=OFF $(CUDA) $(METAL)
CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell getconf _NPROCESSORS_ONLN)
export CMAKE_ARGS CMAKE_BUILD_PARALLEL_LEVEL

.PHONY: run teach test install lint gpu screenshots

run: .venv/.base
	@$(BIN)/envlab open demo

teach: .venv/.train
	@$(BIN)/envlab eval demo-teach

test: .venv/.base
	$(BIN)/pytest

install: .venv/.all

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# pip's cache would hand back the last build, whatever it was built for.
gpu: .venv/.base
	$(PIP) --force-reinstall --no-deps --no-cache-dir --no-binary llama-cpp-python llama-cpp-python

screenshots: .venv/.train
	$(BIN)/python docs/screenshots.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "envlab needs Python 3.11 or newer.")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing. The first time, compiling llama.cpp takes several minutes."
	$(PIP) $(if $(CUDA),--no-cache-dir) -e '.[test]'
	@touch $@

.venv/.train: .venv/.base
	$(PIP) -e '.[train]'
	@touch $@

.venv/.all: .venv/.train
	$(PIP) -e '.[alfworld,browser,ray,spreadsheetbench,swebench,train,test,dev]'
	@touch $@
