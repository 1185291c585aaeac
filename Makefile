PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run test lint typecheck bench matrix support mutate clean

run: $(READY)
	$(BIN)/tilewright sweep examples/broadcast.yaml -o out/broadcast --overwrite
	$(BIN)/tilewright sweep examples/softmax.yaml -o out/softmax --overwrite
	$(BIN)/python examples/questions.py out

test: $(READY)
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow setuptools' folder mapping, so it reads a folder of links laid out as installed.
typecheck: $(READY)
	rm -rf build/typecheck
	mkdir -p build/typecheck/tilewright
	for path in engine/* kernels datasets; do ln -s "../../../$$path" build/typecheck/tilewright/; done
	$(BIN)/mypy -p tilewright

bench: $(READY)
	$(BIN)/pytest bench --benchmark-columns=min,median,rounds --benchmark-sort=min

matrix: $(READY)
	PYTHONPATH=tests $(BIN)/python -P -m branch_matrix.page docs/branch-matrix.md

support: $(READY)
	$(BIN)/python -P tests/triton_support.py docs/triton.md

mutate: $(READY)
	PYTHONPATH=tests $(BIN)/python -P -m branch_matrix.mutation

clean:
	rm -rf .venv build out *.egg-info

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
