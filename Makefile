PYTHON ?= python3
BIN := .venv/bin

.PHONY: train test test-gpu gpu-check lint check-kernels

train: .venv/.runtime
	$(BIN)/python device_query.py --installPlugin
	$(BIN)/python train.py

test: .venv/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal

# Fails, where `make test` would skip, if there is no GPU.
test-gpu: .venv/.dev
	$(BIN)/python device_query.py 0
	$(BIN)/python device_query.py --installPlugin
	RNN7_NEEDS_GPU=1 $(BIN)/python -m pytest -m gpu

# The GPU tests and the benchmark, as a report. PyTorch pins CUDA libraries, so it stands apart.
gpu-check: .venv/.dev
	$(BIN)/python device_query.py 0 > /dev/null
	test -d .venv/torch || $(BIN)/pip install --quiet --target .venv/torch torch
	$(BIN)/python device_query.py --installPlugin
	@$(BIN)/python scripts/gpu_check.py --torch .venv/torch

check-kernels: .venv/.runtime
	$(BIN)/python -m scripts.check_kernels

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run --Werror models/c/*.h models/native/*.h models/native/*.cc scripts/*.cc
	$(BIN)/shellcheck scripts/sweep.sh .ci/run

.venv/.runtime: requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

.venv/.dev: .venv/.runtime pyproject.toml
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --group dev ".[bpe,forecast,onnx,parquet,plot,search,serve,sklearn,sound,tensorboard,vectors,xlsx]"
	touch $@
