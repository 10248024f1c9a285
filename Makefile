PYTHON ?= $(shell command -v python$(shell cat .python-version) || command -v python3)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
PAPER := isomers screening table1-b3lyp table1 table1-pbe table2

.PHONY: study paper test stress lint bench schema lock

study: .venv/ready
	$(BIN)/deltaml run

# ISOMERS names a local copy of the isomers' archive, and FLAGS go to `deltaml run`.
paper: .venv/ready-pyscf
	for study in $(PAPER); do \
	    $(BIN)/deltaml run $$study $(if $(ISOMERS),--config "molecules={source: '$(ISOMERS)'}") $(FLAGS) || exit; \
	done

# The tests start hundreds of processes, which would each compile the source where Python may write no bytecode.
test stress: .venv/ready-dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n 2 --dist loadgroup -m "$(if $(filter test,$@),not )stress"

bench: .venv/ready-bench
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/realspace_speed.py

lint: .venv/ready-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

schema: .venv/ready
	$(BIN)/python -m deltaml.study.editors >workflow/study.schema.json

lock: .venv/ready-dev
	$(BIN)/uv pip compile pyproject.toml --all-extras --upgrade --quiet --no-header --no-annotate -o constraints.txt

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/ready-%: .venv/ready
	$(INSTALL) ".[$*]"
	touch $@
