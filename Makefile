PYTHON ?= python3
BIN := .venv/bin

.PHONY: train test test-gpu lint

train: .venv/.runtime
	$(BIN)/python train.py --learningRate 0.004 --maxEpoch 20

test: .venv/.dev
	$(BIN)/python -m pytest -n 2

# Fails, where `make test` would skip, if there is no GPU.
test-gpu: .venv/.dev
	$(BIN)/python device_query.py 0
	$(BIN)/pip install --quiet "jax[cuda13]"
	$(BIN)/python -m pytest -m gpu

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/shellcheck scripts/sweep.sh .ci/run

.venv/.runtime: requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

.venv/.dev: .venv/.runtime pyproject.toml
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --group dev ".[bpe,onnx,parquet,plot,tensorboard,xlsx]"
	touch $@
