# `make serve` and `make test` do their own set-up. Choose the CUDA extra with CUDA=cuda12,
# CUDA=cuda13 or CUDA= (none); by default it follows the driver.
PYTHON ?= python3
VENV ?= .venv
CUDA ?= $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]*Version: *\(1[23]\).*/cuda\1/p')
comma := ,
BIN := $(VENV)/bin
PIP := $(BIN)/pip
PACKAGES := fit gpu loadtest reference service

# Many tests wait for a server, so there are more workers than a small machine has cores. Each takes
# a file at a time, in the order of tests/conftest.py, so that a file's fixtures are made once.
WORKERS ?= 4
PYTEST := $(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder

.PHONY: serve dev test test-quick sanitize bench lint types layers clean

serve: $(VENV)/.serve$(CUDA)
	$(BIN)/jointrank serve $(ARGS)

dev: $(VENV)/.dev$(CUDA)

test: $(VENV)/.dev$(CUDA)
	$(PYTEST) $(ARGS)

test-quick: $(VENV)/.dev$(CUDA)
	$(PYTEST) -m "not slow" $(ARGS)

SANITIZED := -q -m gpu tests/gpu/test_sanitizer_load.py tests/fit/test_effects.py tests/fit/test_ingest_device.py \
	-k "every_kind or planted or ordinary or full_tables or small_buffers"

sanitize: $(VENV)/.dev$(CUDA)
	for tool in memcheck racecheck; do \
		JOINTRANK_REQUIRE_GPU=1 compute-sanitizer --tool $$tool --error-exitcode 1 \
			$(BIN)/python -m pytest $(SANITIZED) || exit; \
	done

bench: $(VENV)/.serve$(CUDA)
	$(BIN)/jointrank bench $(ARGS)

lint: $(VENV)/.dev$(CUDA) types layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# Runs a command with the folders laid out as they are imported, under $$tree.
as_imported = tree=$$(mktemp -d) && cp -R core $$tree/jointrank && cp -R $(PACKAGES) $$tree/jointrank && \
	$(1); status=$$?; rm -r $$tree; exit $$status

types: $(VENV)/.dev$(CUDA)
	$(call as_imported,MYPYPATH=$$tree $(BIN)/mypy -p jointrank)

layers: $(VENV)/.dev$(CUDA)
	$(call as_imported,PYTHONPATH=$$tree $(BIN)/lint-imports --no-cache)

clean:
	rm -rf $(VENV) build *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.serve$(CUDA): pyproject.toml | $(BIN)/python
	$(PIP) install -q -c constraints.txt -e '.$(if $(CUDA),[$(CUDA)])'
	touch $@

$(VENV)/.dev$(CUDA): pyproject.toml | $(BIN)/python
	$(PIP) install -q -c constraints.txt -e '.[dev,nats$(if $(CUDA),$(comma)$(CUDA))]'
	touch $@
