PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint bench schema pins

demo: $(VENV)/.product
	$(BIN)/nightrank demo

test: $(VENV)/.tools
	$(BIN)/pytest -n 2 $(ARGS)

# Faults, schedules, the cluster and the team stack, with real processes.
test-slow: $(VENV)/.tools
	$(BIN)/pytest -n 2 -m slow $(ARGS)

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.tools $(PEERS)/.installed
	@$(BIN)/python -m benchmarks --peers $(PEERS)/bin/python $(ARGS)

schema: $(VENV)/.tools
	$(BIN)/python -m nightrank.components.config_schema

# Resolve the pinned versions again, for every supported Python and system.
pins: $(VENV)/.tools
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate -o constraints.txt

$(VENV)/.product: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

# PyTorch is pinned here, because its dependencies differ from build to build.
$(VENV)/.tools: $(VENV)/.product
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]' torch==2.13.0
	touch $@

# xLearn is built from source, which needs cmake, a C++ compiler and USER.
$(PEERS)/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	USER=$${USER:-builder} $(PEERS)/bin/pip install -q -r $<
	touch $@
