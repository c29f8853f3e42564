PYTHON ?= python3
VENV ?= .venv
PROFILE ?= cpu
BENCHMARKS ?= $(basename $(notdir $(shell grep -l __main__ benchmarks/*.py)))
export PATH := $(abspath $(VENV))/bin:$(PATH)

# Inputs first: the other notebooks share them.
FIGURES := $(wildcard $(patsubst %,papers_figures/%/*.ipynb,build chameleon_paper disk_paper beyond))
SOURCES := settings.ini $(wildcard chameleon/selectors/*.safetensors) $(filter-out %/_modidx.py,$(wildcard chameleon/*.py chameleon/*/*.py))

.PHONY: install run test lint export outputs lab figures bench

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

run: install
	@mkdir -p outputs
	papermill nbs/tour.ipynb outputs/tour.ipynb --no-progress-bar --log-level ERROR --stdout-file /dev/stdout

# nbdev-test forks for each notebook, so the slow imports are done once, before it.
# A forked process that has started joblib's workers waits five minutes to exit, so it may start none.
PRELOAD := import torch._dynamo, pandas, sklearn.linear_model, matplotlib.pyplot, nbdev.test

test: lint
	MPLBACKEND=agg LOKY_MAX_CPU_COUNT=1 python -c "$(PRELOAD); nbdev.test.nbdev_test.__wrapped__(n_workers=2)"
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 pytest -n 2 --dist worksteal

lint: install
	ruff check .
	ruff format --check .
	mypy
	lint-imports

export: install
	ruff format .
	nbdev-clean
	nbdev-export

# All of nbs/, or some: make outputs NOTEBOOKS="nbs/shifts.ipynb nbs/tour.ipynb"
outputs: install
	python scripts/contents.py
	python scripts/outputs.py $(NOTEBOOKS)

figures: $(FIGURES:papers_figures/%=outputs/runs/$(PROFILE)/%)
	papermill papers_figures/results.ipynb outputs/runs/results.ipynb -p profile $(PROFILE)

outputs/runs/$(PROFILE)/%.ipynb: papers_figures/%.ipynb $(SOURCES) | install
	@mkdir -p $(@D)
	papermill $< $(@:.ipynb=.running.ipynb) -p profile $(PROFILE)
	@mv $(@:.ipynb=.running.ipynb) $@

bench: install
	for name in $(BENCHMARKS); do python -m benchmarks.$$name || exit; done

lab: install
	pip install --quiet --constraint constraints.txt --editable ".[lab]"
	jupyter lab --notebook-dir=. nbs/index.ipynb
