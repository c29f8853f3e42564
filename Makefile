PYTHON ?= python3
VENV ?= .venv
PROFILE ?= cpu
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: install run test lint export lab

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

run: install
	@mkdir -p outputs
	papermill nbs/tour.ipynb outputs/tour.ipynb --no-progress-bar --log-level ERROR --stdout-file /dev/stdout

test: lint
	MPLBACKEND=agg nbdev-test --n-workers 2
	pytest

lint: install
	ruff check .
	ruff format --check .
	mypy
	lint-imports

export: install
	ruff format .
	nbdev-clean
	nbdev-export

lab: install
	pip install --quiet --constraint constraints.txt --editable ".[lab]"
	jupyter lab nbs/tour.ipynb
