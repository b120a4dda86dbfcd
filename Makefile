# Each target sets up what it needs, in $(VENV), from the Python that .python-version names.

VENV ?= .venv
ifeq ($(OS),Windows_NT)
VERSION := $(file < .python-version)
PYTHON ?= py -$(VERSION)
BIN := $(VENV)/Scripts
else
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := $(VENV)/bin
endif
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
CHECK_VERSION := -c "import sys; sys.exit(not sys.version.startswith('$(VERSION).'))"
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
TOUCH := "$(BIN)/python" -c "import pathlib, sys; pathlib.Path(sys.argv[1]).touch()"

.PHONY: run demo test test-external test-all lint install install-dev constraints

run: install  # make run ARGS="--port 9000"
	"$(BIN)/eigenvox" serve $(ARGS)

demo: install
	"$(BIN)/eigenvox" demo

# The test processes fill the cores, so more BLAS threads would only contend.
test test-external: export OMP_NUM_THREADS := 1

test: install-dev  # needs no network or server
	"$(BIN)/python" -m pytest $(PARALLEL) -m "not external" $(ARGS)

test-external: install-dev  # needs downloads, PostgreSQL or a browser, as .ci/run sets them up
	"$(BIN)/python" -m pytest $(PARALLEL) -m external -rs $(ARGS)

test-all: test test-external

lint: install-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

install: $(VENV)/.installed
install-dev: $(VENV)/.installed-dev

constraints: $(VENV)/pyvenv.cfg  # make constraints ARGS=--upgrade moves every pin to the newest release
	$(INSTALL) uv
	"$(BIN)/uv" pip compile --quiet pyproject.toml --all-extras --universal --python-version $(VERSION) --fork-strategy fewest \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

$(VENV)/pyvenv.cfg:
	@$(PYTHON) $(CHECK_VERSION) || (echo Python $(VERSION) is needed. Install it, or name it: make PYTHON=/path/to/python && exit 1)
	$(PYTHON) -m venv "$(VENV)"

# A partly created environment is rebuilt.
.DELETE_ON_ERROR:

$(VENV)/.installed: .python-version pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	@"$(BIN)/python" $(CHECK_VERSION) || (echo $(VENV) has another Python than $(VERSION). Delete it, and run make again. && exit 1)
	@echo Installing eigenvox in $(VENV). The first time takes a minute or two.
	@$(INSTALL) --editable .
	@$(TOUCH) "$@"

$(VENV)/.installed-dev: $(VENV)/.installed
	@echo Installing the test tools in $(VENV).
	@$(INSTALL) --editable ".[dev]"
	@$(TOUCH) "$@"
