PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# A search starts many interpreters, which should not each compile the same modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick live live-benchmarks lint reference pins

# A real search with a small local model: no key, no cost.
demo: $(VENV)/.local
	$(BIN)/strategy-search search --task circled-letter --config local

# The slow tests often wait for a process to start, so three workers keep two cores busy.
test: $(VENV)/.dev
	$(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder

# Without the tests that are marked slow.
quick: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder -m "not slow"

# Real calls to each provider whose key is set, for at most $2 in all.
live: $(VENV)/.dev
	STRATEGY_SEARCH_LIVE=1 $(BIN)/pytest -rs tests/live/test_providers.py

# Downloads every named benchmark, several gigabytes in all, and checks its loader.
live-benchmarks: $(VENV)/.dev
	STRATEGY_SEARCH_DOWNLOADS=1 $(BIN)/pytest -rs tests/live/test_benchmarks.py

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites docs/reference from the code's help texts and docstrings.
reference: $(VENV)/.dev
	$(BIN)/python docs/reference/generate.py

# Rewrites the pins from what is installed. Which build of torch suits a machine is left to pip.
pins:
	$(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia|cuda|triton)' | sed -E 's/^torch[ =].*/torch==$(TORCH)/' > constraints.txt
TORCH = $(shell $(BIN)/python -c "import torch; print(torch.__version__.partition('+')[0])")

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# Compiling every module of torch and transformers would double the set-up, and most are never imported.
$(VENV)/.local $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[$*]'
	touch $@
