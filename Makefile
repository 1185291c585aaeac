PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
OLDEST := build/oldest
WITH_TORCH := build/torch
TORCH ?= torch==2.13.0
# A file's tests share kernels and servers, so each file stays in one process.
IN_PARALLEL := --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder
# Only what is imported gets compiled to bytecode, and the tests' many processes then share it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test oldest integration libraries lint typecheck layers linked-tree bench studies track \
	fuzz docs mutate clean

run: $(READY)
	$(BIN)/tilewright sweep examples/broadcast.yaml -o out/broadcast --overwrite
	$(BIN)/tilewright sweep examples/softmax.yaml -o out/softmax --overwrite
	$(BIN)/python examples/questions.py out

# The tests, and every benchmark once at a small size.
test: $(READY)
	BENCH_SIZE=small TILEWRIGHT_CACHE_DIR=$(CURDIR)/build/cache \
		$(BIN)/pytest tests bench -m "not integration" --benchmark-disable $(IN_PARALLEL)

# Tests that use every dependency, run with the lowest versions that pyproject.toml allows.
# TESTS=tests runs all of the tests with those versions.
oldest: TESTS ?= tests/datasets tests/test_formats.py tests/engine/tuners tests/engine/cost/report \
	tests/engine/cli/test_cli.py tests/engine/cli/test_help.py \
	tests/engine/cost/calibrate/test_calibrate.py::test_attentions_constants_are_recovered \
	tests/engine/cost/codegen/test_vector_arithmetic.py tests/engine/golden/test_compare.py \
	tests/engine/numerics/test_casts.py tests/engine/triton/test_from_triton.py \
	tests/engine/triton/test_sanitizer.py tests/engine/emulation/test_emulate_cuda.py \
	tests/engine/runtime/test_cluster.py::test_a_space_gives_the_same_bytes
oldest: $(OLDEST)/.ready
	TILEWRIGHT_CACHE_DIR=$(CURDIR)/build/cache $(OLDEST)/bin/pytest $(TESTS) -m "not integration" \
		$(IN_PARALLEL)

# The tests that need torch, or that take long against another tool such as Triton's compiler.
integration: $(WITH_TORCH)/.ready
	TILEWRIGHT_CACHE_DIR=$(CURDIR)/build/cache $(WITH_TORCH)/bin/pytest tests -m integration $(IN_PARALLEL)

# Finds a known race in an old release of fla, and times operations of fla and Liger.
libraries: $(WITH_TORCH)/.libraries
	TILEWRIGHT_CACHE_DIR=$(CURDIR)/build/cache $(WITH_TORCH)/bin/pytest \
		bench/test_libraries.py tests/engine/emulation/test_libraries.py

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

# $(call install,FOLDER,REQUIREMENTS) makes a virtual environment. uv installs four times as fast as
# pip, but it does not read pip's settings, so pip takes over where uv fails.
define install
	$(PYTHON) -m venv $(1)
	$(1)/bin/pip install --quiet uv && $(1)/bin/uv pip install --quiet --python $(1)/bin/python $(2) \
		|| $(1)/bin/pip install --quiet --no-compile $(2)
endef

$(READY): pyproject.toml
	$(call install,.venv,--editable ".[dev]")
	touch $@

# Each "name>=version" of pyproject.toml becomes the constraint "name==version". Kernel Tuner is left
# out of this environment because it requires newer versions.
$(OLDEST)/.ready: pyproject.toml
	mkdir -p $(OLDEST)
	grep -oE '[a-z_-]+(\[\w+\])?>=[0-9.]+' $< | sed -E 's/\[.*\]//; s/>=/==/' > $(OLDEST)/versions.txt
	$(call install,$(OLDEST),--constraint $(OLDEST)/versions.txt --editable ".[test]")
	touch $@

$(WITH_TORCH)/.ready: pyproject.toml
	$(call install,$(WITH_TORCH),--editable ".[dev]")
	$(WITH_TORCH)/bin/pip install --quiet --no-compile "$(TORCH)"
	$(WITH_TORCH)/bin/pip install --quiet --no-compile transformers==5.27.1 pydantic loguru
	$(WITH_TORCH)/bin/pip install --quiet --no-deps torchao==0.18.0 compressed-tensors==0.21.0
	touch $@

$(WITH_TORCH)/.libraries: $(WITH_TORCH)/.ready
	$(WITH_TORCH)/bin/pip install --quiet --no-deps liger-kernel==0.8.7 fla-core==0.6.2 einops
	$(WITH_TORCH)/bin/pip install --quiet --no-deps --upgrade --target build/fla-0.3.2 \
		fla-core==0.3.2 triton==3.6.0
	touch $@
