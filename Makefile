PYTHON ?= python3
BIN := .venv/bin
# A folder of OFF files for the mesh benchmarks, such as ModelNet10. Without one, they generate meshes.
MESHES ?=

.PHONY: demo test sweep fuzz lint docs bench gpu

demo: .venv/installed
	$(BIN)/spherize demo

test: .venv/installed-test
	$(BIN)/pytest -q -n 2

sweep: .venv/installed-sweep
	$(BIN)/pytest -q -n 2 -m sweep

fuzz: .venv/installed-fuzz
	for format in off obj stl ply glb fits npy png jpg tiff idx txt csv; do \
		$(BIN)/python tests/fuzz/fuzz_readers.py $$format || exit; \
	done

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-docs
	$(BIN)/mkdocs build

bench: .venv/installed-bench
	$(BIN)/python benchmarks/layers.py
	$(BIN)/python benchmarks/networks.py --chart docs/pictures/speed.png
	$(BIN)/python benchmarks/networks.py --methods tangent wrap --cases 2 3
	$(BIN)/python benchmarks/networks.py --bf16 --cases 2 3
	$(BIN)/python benchmarks/swhdc_step.py
	$(BIN)/python benchmarks/healpix_step.py
	$(BIN)/python benchmarks/onnx_runtime.py
	$(BIN)/python benchmarks/resampling.py
	$(BIN)/python benchmarks/projection.py $(MESHES)
	$(BIN)/python benchmarks/folder.py $(MESHES)
	$(BIN)/python benchmarks/commands.py $(MESHES)
	$(BIN)/python benchmarks/scale.py

gpu: .venv/installed-bench
	$(BIN)/python -c 'import torch; assert torch.cuda.is_available(), "this needs a CUDA GPU"'
	$(BIN)/pytest -q -k cuda
	$(BIN)/python benchmarks/layers.py --device cuda
	$(BIN)/python benchmarks/networks.py --device cuda --bf16

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
