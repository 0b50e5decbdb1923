# Each target does its own set-up: the compiler, .venv, and a build that follows edits to the source.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
INSTALL = .venv/bin/pip install --quiet
TESTS = -q -n 2 --dist worksteal

.PHONY: demo test test-checked test-install lint bench notebooks

demo: .venv/built
	.venv/bin/python -m pyisossa demo

test: .venv/tools
	.venv/bin/pytest $(TESTS)

test-checked: .venv/tools
	scripts/test-checked $(TESTS)

test-install: .venv/built
	scripts/test-install

lint: .venv/tools
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/fortitude check fortran

bench: .venv/tools
	for topic in paper engines real_networks fits interval_coverage spline_coverage first_order files features; do \
	  .venv/bin/python benchmarks/$$topic.py || exit 1; done

notebooks: .venv/tools
	.venv/bin/jupyter-execute --inplace notebooks/*.ipynb

.venv/built: pyproject.toml
	@scripts/install-compiler $(PYTHON)
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --upgrade pip meson-python ninja numpy
	$(INSTALL) --no-build-isolation --editable .
	touch $@

.venv/tools: .venv/built
	$(INSTALL) --no-build-isolation --editable '.[test]'
	touch $@
