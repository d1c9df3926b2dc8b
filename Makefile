PYTHON ?= python3
BIN := .venv/bin
KERNEL := secure_vfl/crypto/bigint
BUILD_INPUTS := pyproject.toml setup.py $(wildcard $(KERNEL)/*.c $(KERNEL)/*.h)

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/secure-vfl demo

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/installed
