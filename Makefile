PYTHON ?= python3
VENV ?= .venv
# The release that the project is tested on. The package itself accepts torch >= 2.11.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin

.PHONY: demo test benchmark

demo: $(VENV)/.base
	$(BIN)/python -m experiments.demo

# torch's idle threads would otherwise spin on the cores that the other test processes need.
test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

benchmark: $(VENV)/.peers
	$(BIN)/python -m experiments.benchmark $(ARGS)

# One stamp for the package alone, and one for each extra in pyproject.toml.
$(VENV)/.%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable "$(if $(filter base,$*),.,.[$*])"
	touch $@
