PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install -c constraints.txt

# Where no prebuilt llama.cpp fits a card, it is compiled. NVIDIA's installers leave nvcc off the PATH.
TOOLKITS ?= /usr/local/cuda /opt/cuda /usr/local/cuda-*
NVCC := $(firstword $(wildcard $(CUDACXX) $(addsuffix /bin/nvcc,$(CUDA_HOME) $(CUDA_PATH))) \
    $(shell command -v nvcc) $(wildcard $(addsuffix /bin/nvcc,$(TOOLKITS))))
CARD := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
CUDA := $(if $(NVCC),-DGGML_CUDA=on -DCMAKE_CUDA_COMPILER=$(NVCC) \
    -DCUDAToolkit_ROOT=$(abspath $(dir $(NVCC))..) $(addprefix -DCMAKE_CUDA_ARCHITECTURES=,$(CUDAARCHS)))
METAL := $(if $(filter Darwin-arm64,$(shell uname -s)-$(shell uname -m)),-DGGML_METAL=on)
NO_GPU := Found no card and no CUDA compiler. To compile for another machine, set CUDA_HOME
BUILD := -DLLAVA_BUILD=OFF '-DCMAKE_PROJECT_llama.cpp_INCLUDE=$(CURDIR)/install/llama.cmake' $(METAL)
# The makers' own builds. `make WHEELS=` always compiles, and so do your own $CMAKE_ARGS.
WHEELS ?= $(if $(CMAKE_ARGS),,https://abetlen.github.io/llama-cpp-python/whl)
CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell getconf _NPROCESSORS_ONLN)
export CMAKE_BUILD_PARALLEL_LEVEL
INSTALL := CMAKE_ARGS="$(BUILD) $$CMAKE_ARGS" $(BIN)/python install/base.py \
    --wheels='$(WHEELS)' --nvcc='$(NVCC)' --cuda='$(CUDA)'

.PHONY: run teach test install lint gpu reference screenshots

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

gpu: | $(BIN)/pip
	$(if $(CARD)$(CUDA)$(METAL),,$(error $(NO_GPU)))
	$(INSTALL) --gpu

reference: .venv/.base
	$(BIN)/python docs/reference.py

screenshots: teach
	$(BIN)/python docs/screenshots.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "envlab needs Python 3.11 or newer.")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing. If no prebuilt llama.cpp fits this machine, compiling it takes a few minutes."
	@$(INSTALL) --model='$(MODEL)'
	@touch $@

.venv/.test: .venv/.base
	$(PIP) -e '.[test]'
	@touch $@

.venv/.train: .venv/.base
	$(BIN)/envlab install train
	@touch $@

.venv/.all: .venv/.train
	$(PIP) -e '.[alfworld,bfcl,browser,mcp,openenv,ray,spreadsheetbench,swebench,train,test,dev]'
	@touch .venv/.test $@
