PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PIP := $(BIN)/python -m pip install --quiet --no-compile
# Only what is imported gets compiled to bytecode, and the tests' many processes then share it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint typecheck layers linked-tree bench studies track fuzz docs mutate clean

run: $(READY)
	$(BIN)/tilewright sweep examples/broadcast.yaml -o out/broadcast --overwrite
	$(BIN)/tilewright sweep examples/softmax.yaml -o out/softmax --overwrite
	$(BIN)/python examples/questions.py out

# The tests, and every benchmark once at a small size. A file's tests share kernels and servers,
# so each file stays in one process.
test: $(READY)
	BENCH_SIZE=small TILEWRIGHT_CACHE_DIR=$(CURDIR)/build/cache $(BIN)/pytest tests bench \
		--benchmark-disable --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

typecheck: $(READY) linked-tree
	$(BIN)/mypy -p tilewright

layers: $(READY) linked-tree
	PYTHONPATH=build/typecheck $(BIN)/lint-imports --no-cache

# mypy and import-linter cannot follow setuptools' folder mapping, so they read a folder of links
# that is laid out like the installed package.
linked-tree:
	rm -rf build/typecheck
	mkdir -p build/typecheck/tilewright
	for path in engine/* kernels datasets; do ln -s "../../../$$path" build/typecheck/tilewright/; done

# ONLY=softmax picks benchmarks by name.
bench: $(READY)
	$(BIN)/pytest bench -m "not study" -k "$(ONLY)" --benchmark-autosave --benchmark-quiet
	$(BIN)/python bench/repeat.py

studies: $(READY)
	$(BIN)/pytest bench -m study -k "$(ONLY)" --benchmark-quiet

track: $(READY)
	$(BIN)/python -P bench/track.py

# SECONDS on each kind of file.
fuzz: $(READY)
	PYTHONPATH=tests $(BIN)/python -P tests/fuzzing.py --seconds $(or $(SECONDS),30)

# Rewrites the generated parts of the manual.
docs: $(READY)
	PYTHONPATH=tests $(BIN)/python -P -m manual

mutate: $(READY)
	PYTHONPATH=tests $(BIN)/python -P -m branch_matrix.mutation

clean:
	rm -rf .venv build out *.egg-info

# uv installs four times as fast. It does not read pip's settings, so pip takes over where it fails.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) uv && $(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[dev]" \
		|| $(PIP) --editable ".[dev]"
	touch $@
