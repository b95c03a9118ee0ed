PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests start many short processes, which do better with one thread each, and with bytecode even where
# PYTHONDONTWRITEBYTECODE is set. Those that compute in pytest's own process get a worker's malloc.
MALLOC = $$($(BIN)/python -c 'from kconform.worker.process import MALLOC_TUNING; print(MALLOC_TUNING)')
TESTS = $(BIN)/python -m compileall -q src references backends selfcheck models && \
	PATH="$(abspath $(BIN)):$$PATH" OMP_NUM_THREADS=1 GLIBC_TUNABLES=$(MALLOC) \
	$(BIN)/pytest tests -n 2 --dist worksteal -q

.PHONY: smoke conformance selfcheck test test-libraries test-slow lint libraries

smoke: $(VENV)/.base
	$(BIN)/kconform run --level smoke $(ARGS)

# For example: make conformance ARGS="--op rms_norm"
conformance: $(VENV)/.base
	$(BIN)/kconform run $(ARGS)

# Run it after a change to the cases, the references or the verdict. CI takes only one dtype of each op.
selfcheck: $(VENV)/.base
	$(BIN)/kconform selfcheck --sample 10 $(ARGS)

test: $(VENV)/.dev
	$(TESTS) -m "not libraries and not slow" $(ARGS)

# Also needs root, and chromium, actionlint and iproute2 on PATH.
test-libraries: libraries
	$(TESTS) -m "libraries and not slow" $(ARGS)

test-slow: libraries
	$(TESTS) -m slow $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

libraries: $(VENV)/.libraries

$(VENV)/.base: pyproject.toml requirements/base.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --requirement requirements/base.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.base requirements/dev.txt
	$(BIN)/pip install --quiet --requirement requirements/dev.txt
	touch $@

$(VENV)/.libraries: $(VENV)/.dev scripts/install-libraries $(wildcard requirements/libraries*.txt)
	scripts/install-libraries $(VENV)
	touch $@
