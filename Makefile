PYTHON ?= python3
BIN := .venv/bin
KERNEL := secure_vfl/crypto/bigint
BUILD_INPUTS := pyproject.toml setup.py $(wildcard $(KERNEL)/*.c $(KERNEL)/*.h)

SANITIZERS := -g -fsanitize=address,undefined -fno-sanitize-recover=all

.PHONY: demo test lint docs mutants sanitize lowest

demo: .venv/installed
	$(BIN)/secure-vfl demo

test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Writes the docs' tables of leaks and of options from the code's declarations.
docs: .venv/installed-dev
	$(BIN)/python tests/leak_tables.py
	$(BIN)/python tests/option_tables.py

# Removes each protection in turn, and fails if the tests stay green. ONLY=PATTERN picks by name.
mutants: .venv/installed-dev
	$(BIN)/python tests/mutants.py "$(ONLY)"

# Runs the tests with every dependency at the lowest version that pyproject.toml allows.
lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	sed -nE 's/.*"([a-z0-9-]+)(\[toml\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml \
		| grep -v setuptools > .venv-lowest/lowest.txt
	.venv-lowest/bin/python -m pip install --quiet --disable-pip-version-check \
		--constraint .venv-lowest/lowest.txt --editable '.[dev]'
	OPENBLAS_NUM_THREADS=1 .venv-lowest/bin/pytest --numprocesses=auto --maxprocesses=4 \
		-W ignore::pyparsing.warnings.PyparsingDeprecationWarning

# Rebuilds each kernel that runs here, and the IFMA stand-in, under ASan and UBSan. Needs GCC.
sanitize: .venv/installed-dev
	KERNEL_SANITIZERS="$(SANITIZERS)" PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$(cc -print-file-name=libasan.so)" $(BIN)/pytest --capture=sys tests/crypto/test_bigint.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/installed
