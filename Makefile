PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The agent frameworks conflict, so each example gets an environment of its own.
ENVS ?= .venvs
UV := $(ENVS)/uv/bin/uv
export UV_NATIVE_TLS := true
MAIN_FRAMEWORKS := openai_agent pydantic_agent
FRAMEWORKS := $(basename $(notdir $(wildcard examples/frameworks/*.txt)))
TEST_TOOLS := hypothesis pytest pytest-asyncio pytest-timeout

.PRECIOUS: $(ENVS)/%/.installed
.PHONY: test-frameworks test-all-frameworks test-floors bench-covers
.PHONY: demo test lint bench bench-short chaos fuzz

demo: $(VENV)/.installed
	$(BIN)/recloser demo

# More processes than cores, since tests on a server spend half of their time waiting.
# The plugins are named, or each process would rewrite the asserts of every package that has one.
test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder \
		--disable-plugin-autoload -p xdist -p asyncio -p timeout -p hypothesispytest

test-frameworks: $(MAIN_FRAMEWORKS:%=test-framework-%)

test-all-frameworks: $(FRAMEWORKS:%=test-framework-%)

test-framework-%: $(ENVS)/%/.installed
	FRAMEWORK=$* $(ENVS)/$*/bin/python -m pytest -q tests/frameworks/test_example.py \
		$(if $(filter $*,$(MAIN_FRAMEWORKS)),tests/frameworks/test_agents.py)

# The code that uses each dependency, with the oldest release that pyproject.toml allows.
test-floors: | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(ENVS)/floors
	$(UV) pip install --quiet --python $(ENVS)/floors --resolution lowest-direct --editable .
	$(UV) pip install --quiet --python $(ENVS)/floors $(TEST_TOOLS)
	$(ENVS)/floors/bin/python -m pytest -q tests/activities/models tests/activities/covers \
		tests/breakers/base tests/cli/test_commands.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PEERS=--write puts the peers' tables into benchmarks/README.md.
bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.peers $(PEERS)
	$(BIN)/python -m benchmarks.outages
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.streaming
	$(BIN)/python -m benchmarks.deadline
	$(BIN)/python -m benchmarks.limits
	$(BIN)/python -m benchmarks.degradation
	$(BIN)/python -m benchmarks.loops

bench-short: $(VENV)/.installed-bench
	for each in peers outages overhead scale; do $(BIN)/python -m benchmarks.$$each --short || exit; done

bench-covers: $(MAIN_FRAMEWORKS:%=$(ENVS)/%/.installed)
	for each in $(MAIN_FRAMEWORKS); do $(ENVS)/$$each/bin/python -m benchmarks.covers $$each; done

# CHAOS takes --short, --tasks N and --seed N.
chaos: $(VENV)/.installed-postgres
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || \
		{ apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq postgresql; } || true
	$(BIN)/python -m benchmarks.chaos $(CHAOS)

# FUZZ takes --short, --seed N and the names of targets.
fuzz: $(VENV)/.installed
	$(BIN)/python -m benchmarks.fuzz $(FUZZ)

$(UV):
	$(PYTHON) -m venv $(ENVS)/uv
	$(ENVS)/uv/bin/pip install --quiet uv

$(ENVS)/%/.installed: examples/frameworks/%.txt pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) --editable . --requirements $< $(TEST_TOOLS)
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
