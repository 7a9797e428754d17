PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lock

install: .venv/installed

demo: install
	$(BIN)/cwsxlnet demo --out demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[demo,dev]"
	touch $@

# Pins what is in .venv now. A CUDA build of PyTorch picks its own libraries.
lock:
	$(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia|cuda)' | sed 's/+cpu$$//' > constraints.txt
