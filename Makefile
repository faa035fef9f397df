# `make demo` and `make test` need only Python 3.10 or newer and a C++ compiler.
PYTHON ?= python3
VENV ?= .venv
PIP = $(VENV)/bin/python -m pip install --quiet --constraint constraints.txt
PACKAGE_FILES = find CMakeLists.txt include jitcu jitcu_core plugins -type f ! -name '*.pyc'
# The headers that stand in for the standard library's have no extension.
NATIVE_FILES = find benchmarks docs examples include jitcu jitcu_core plugins scripts tests -type f \
	! -path 'tests/data/*' \( -regex '.*\.\(c\|cpp\|cu\|cuh\|h\|hpp\)' -o -path '*include/*' \)

.PHONY: demo test lint docs bench always
# Two pips must not write to one environment at once.
.NOTPARALLEL:

demo: $(VENV)/.installed
	$(VENV)/bin/python examples/quickstart.py

# The tests start hundreds of interpreters. Under PYTHONDONTWRITEBYTECODE each would compile jitcu again.
test: $(VENV)/.installed-test $(VENV)/.test-wheels demo
	@$(VENV)/bin/python -m compileall -q jitcu jitcu_core plugins tests/helpers
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 8 --dist loadscope -m "not slow" $(ARGS)

lint: $(VENV)/.installed-lint
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(NATIVE_FILES) -exec $(VENV)/bin/clang-format --dry-run --Werror {} +

docs: $(VENV)/.installed-docs $(VENV)/.installed
	$(VENV)/bin/mkdocs build --strict

bench: $(VENV)/.installed-bench $(VENV)/.installed
	$(VENV)/bin/python benchmarks/run.py $(ARGS)

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

# An editable install holds the compiled extensions and a list of the modules. This file changes
# when either may be stale: it has the name of each module and a checksum of every other file.
$(VENV)/.sources: always | $(VENV)/bin/python
	@{ $(PACKAGE_FILES) -name '*.py'; $(PACKAGE_FILES) ! -name '*.py' -exec cksum {} +; } | sort >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

$(VENV)/.installed: $(VENV)/.sources pyproject.toml constraints.txt
	$(PIP) --editable .
	@touch $@

# Installing an extra builds jitcu too, so a target that lists its extra first builds only once.
$(VENV)/.installed-%: pyproject.toml constraints.txt | $(VENV)/.sources
	$(PIP) --editable ".[$*]"
	@touch $@ $(VENV)/.installed

$(VENV)/.test-wheels: scripts/install_test_wheels.sh constraints.txt | $(VENV)/.installed-test
	scripts/install_test_wheels.sh $(VENV)/bin/python
	@touch $@
