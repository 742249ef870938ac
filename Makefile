PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench coverage

demo: .venv/base
	@awk '/^```python/ {on = 1; next} on && /^```/ {exit} on' README.md | $(BIN)/python -

test: .venv/test
	$(BIN)/python -m pytest -q -n auto

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/mkdocs build --strict

bench: .venv/base
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks

coverage: .venv/base
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks.coverage

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	@touch $@

.venv/test .venv/lint .venv/docs: .venv/%: .venv/base
	$(BIN)/pip install -q -e ".[$*]"
	@touch $@
