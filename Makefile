PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
STUBS_OUT ?= .

.PHONY: install demo test lint stubs

install: $(VENV)/with-dev

$(VENV)/with-psilink: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	$(BIN)/python -m psi_codecs.kernels
	touch $@

$(VENV)/with-dev: $(VENV)/with-psilink
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(VENV)/with-psilink
	$(BIN)/psilink demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: install
	$(BIN)/python -m grpc_tools.protoc -Ishared/serving/rpc=proto \
		--plugin=$(BIN)/protoc-gen-mypy --plugin=$(BIN)/protoc-gen-mypy_grpc \
		--python_out=$(STUBS_OUT) --grpc_python_out=$(STUBS_OUT) \
		--mypy_out=quiet:$(STUBS_OUT) --mypy_grpc_out=quiet:$(STUBS_OUT) proto/*.proto
