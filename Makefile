PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint install

demo: install ## Train a policy and print its ungated recovery. Pass options, or another configuration, in ARGS.
	$(BIN)/silr train $(if $(filter %.yaml %.yml %.json --resume,$(ARGS)),,configs/demo.yaml) $(ARGS)

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	$(BIN)/pip install --no-deps citylearn==3.0.2 # its pins contradict gym-anm's, and it runs without them
	$(BIN)/pip install --no-deps openenv==0.10.0 # without gradio, which only its web interface needs
	touch $@
