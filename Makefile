PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install -c constraints.txt

# llama.cpp uses CUDA if there is a card and its compiler, and Metal on a Mac.
# NVIDIA's installers leave nvcc off the PATH.
TOOLKITS ?= /usr/local/cuda /opt/cuda /usr/local/cuda-*
NVCC := $(firstword $(wildcard $(CUDACXX) $(addsuffix /bin/nvcc,$(CUDA_HOME) $(CUDA_PATH))) \
    $(shell command -v nvcc) $(wildcard $(addsuffix /bin/nvcc,$(TOOLKITS))))
CARD := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
CUDA := $(if $(NVCC),-DGGML_CUDA=on -DCMAKE_CUDA_COMPILER=$(NVCC) \
    -DCUDAToolkit_ROOT=$(abspath $(dir $(NVCC))..) $(addprefix -DCMAKE_CUDA_ARCHITECTURES=,$(CUDAARCHS)))
METAL := $(if $(filter Darwin-arm64,$(shell uname -s)-$(shell uname -m)),-DGGML_METAL=on)
NO_NVCC := Found no CUDA compiler (nvcc). Install the CUDA toolkit, or set CUDA_HOME to its folder
BUILD := -DLLAVA_BUILD=OFF '-DCMAKE_PROJECT_llama.cpp_INCLUDE=$(CURDIR)/install/llama.cmake' $(METAL)
# The makers' own builds. `make WHEELS=` always compiles, and so do your own $CMAKE_ARGS.
WHEELS ?= $(if $(CMAKE_ARGS),,https://abetlen.github.io/llama-cpp-python/whl)
CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell getconf _NPROCESSORS_ONLN)
export CMAKE_BUILD_PARALLEL_LEVEL

.PHONY: run teach test install lint gpu screenshots

run: MODEL := smollm2-360m
run: .venv/.base
	@$(BIN)/envlab open demo

teach: MODEL := HuggingFaceTB/SmolLM2-135M-Instruct:BF16
teach: .venv/.train
	@test -e desk || $(BIN)/envlab init desk
	@$(BIN)/envlab eval desk/recipe.toml --db sessions/desk.duckdb

test: .venv/.test
	$(BIN)/pytest

install: .venv/.all

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# pip's cache would hand back the last build, whatever it was built for.
gpu: | $(BIN)/pip
	$(if $(CUDA)$(METAL),,$(error $(NO_NVCC)))
	CMAKE_ARGS="$(BUILD) $(CUDA) $$CMAKE_ARGS" $(PIP) --force-reinstall --no-deps --no-cache-dir \
	    --no-binary llama-cpp-python llama-cpp-python

screenshots: .venv/.train
	$(BIN)/python docs/screenshots.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "envlab needs Python 3.11 or newer.")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing. If no prebuilt llama.cpp fits this machine, compiling it takes a few minutes."
	$(if $(CARD),$(if $(NVCC),,$(warning $(NO_NVCC), then run `make gpu`. Building for the CPU.)))
	@CMAKE_ARGS="$(BUILD) $(if $(CARD),$(CUDA)) $$CMAKE_ARGS" $(BIN)/python install/base.py \
	    --wheels='$(WHEELS)' --nvcc='$(if $(CARD),$(NVCC))' --model='$(MODEL)'
	@touch $@

.venv/.test .venv/.train: .venv/.%: .venv/.base
	$(PIP) -e '.[$*]'
	@touch $@

.venv/.all: .venv/.base
	$(PIP) -e '.[alfworld,bfcl,browser,mcp,openenv,ray,spreadsheetbench,swebench,train,test,dev]'
	@touch .venv/.test .venv/.train $@
