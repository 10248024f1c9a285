PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin

.PHONY: study test lint bench schema

study: .venv/ready
	$(BIN)/deltaml run config/config.yaml

test: .venv/ready-dev
	$(BIN)/pytest -n 2 --dist loadgroup

bench: .venv/ready-bench
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/realspace_speed.py

lint: .venv/ready-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

schema: .venv/ready
	$(BIN)/python -m deltaml.study.editors >workflow/study.schema.json

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/ready-%: .venv/ready
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
