PYTHON ?= python3
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY := 1

# TensorRT needs a GPU even to build an engine. TensorRT-RTX does not.
TENSORRT := $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),tensorrt,rtx)
# With the folders, whose times change when a source is removed.
NATIVE := CMakeLists.txt $(shell find plugins/*/native)
MARKS = not thorough
MINUTES = 20
SEED = 0
PACKAGES := cli export models plugins runtime
ORT_HEADERS := build/onnxruntime/include/onnxruntime/core/session
# One release for each layout of TensorRT's ABI.
TENSORRT_LEAN := build/tensorrt-lean/10.16.1.11 build/tensorrt-lean/11.4.0.106

.PHONY: demo serve bench bench-serving gpu-check install-check check-pins test test-thorough test-all lint pytest ort-headers tensorrt-lean fit-costs fuzz zoo

demo: .venv/installed
	$(BIN)/python scripts/demo.py

bench: .venv/bench-installed
	$(BIN)/python -m benchmarks.convolution
	$(BIN)/python -m benchmarks.transforms
	$(BIN)/python -m benchmarks.rearrangement
	$(BIN)/python -m benchmarks.models

zoo: .venv-zoo/installed
	.venv-zoo/bin/python -m zoo $(ARGS)

serve: .venv/installed
	$(BIN)/python -m scripts.serve

bench-serving: .venv/installed
	$(BIN)/python -m benchmarks.serving

gpu-check: .venv/installed
	$(BIN)/python scripts/gpu_check.py

install-check: .venv/installed
	$(BIN)/python scripts/install_check.py

check-pins: .venv/installed
	$(BIN)/python scripts/check_pins.py

fuzz: .venv/installed
	$(BIN)/python -m fuzz.models --seed $(SEED) --minutes $(MINUTES)
	$(BIN)/python -m fuzz.faults --seed $(SEED) --minutes $(MINUTES)

test: lint pytest

test-thorough: MARKS = thorough
test-thorough: .venv/examples-installed pytest

test-all: MARKS =
test-all: .venv/examples-installed test

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy cannot follow the mapping of folders to packages, so it gets a tree of links.
	@rm -rf build/mypy && mkdir -p build/mypy/blockwave
	@ln -s $(abspath $(filter-out core/__pycache__,$(wildcard core/*)) $(PACKAGES)) build/mypy/blockwave
	MYPYPATH=build/mypy $(BIN)/mypy --strict -p blockwave

pytest: .venv/installed ort-headers $(if $(filter Linux_x86_64,$(shell uname -sm | tr ' ' _)),tensorrt-lean)
	BLOCKWAVE_ORT_HEADERS=$(wildcard $(ORT_HEADERS)) $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "$(MARKS)"

# For the test of our declarations of ONNX Runtime's ABI, which skips without them.
ort-headers:
	@if [ ! -d $(ORT_HEADERS) ] && command -v micromamba >/dev/null; then \
		micromamba create -q -y -p "$(CURDIR)/build/onnxruntime" -c conda-forge --no-deps 'onnxruntime-cpp=*=*cpu*'; \
	fi

# For the test of our declarations of TensorRT's ABI, which skips without them. Their modules have the same names.
tensorrt-lean: $(TENSORRT_LEAN)

build/tensorrt-lean/%: | .venv/installed
	$(BIN)/pip install -q --no-deps --only-binary :all: --target $@ tensorrt-lean-cu13-libs==$* tensorrt-lean-cu13-bindings==$*

# Times the planner's candidates on this CPU, and prints the lines of cost_weights.inc.
fit-costs: .venv/installed
	$(BIN)/python -m benchmarks.fit_costs

.venv/installed: pyproject.toml constraints.txt $(NATIVE)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt torch
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,$(TENSORRT)]'
	touch $@

.venv-zoo/installed: pyproject.toml constraints.txt zoo/requirements.txt zoo/packages.txt $(NATIVE)
	test -x .venv-zoo/bin/python || $(PYTHON) -m venv .venv-zoo
	.venv-zoo/bin/pip install -q -c constraints.txt torch
	.venv-zoo/bin/pip install -q -c constraints.txt -e '.[$(TENSORRT)]' -r zoo/requirements.txt
	.venv-zoo/bin/pip install -q --no-deps -r zoo/packages.txt
	@# These load only beside the build of torch that they were compiled for, and no model here calls them.
	rm -f .venv-zoo/lib/python*/site-packages/torchaudio/lib/*.so .venv-zoo/lib/python*/site-packages/torchvision/*.so
	touch $@

.venv/examples-installed: .venv/installed examples/whisper/requirements.txt
	$(BIN)/pip install -q -c constraints.txt -r examples/whisper/requirements.txt
	touch $@

.venv/bench-installed: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e '.[bench]'
	touch $@
