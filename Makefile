PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all test-services test-windows matrix lint benchmark

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(BIN)/python -m pytest -n auto tests/unit tests/contract tests/smoke

test-all: .venv/installed
	$(BIN)/python -m pytest -n auto

test-services: .venv/installed
	bash .ci/services
	$(BIN)/python -m pytest -n 2 -m 'postgres or redis or gitea or github or browser'

test-windows: .venv/installed
	bash .ci/windows

matrix: .venv/installed
	bash .ci/matrix

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/whole_logs.py
	$(BIN)/python benchmarks/changes.py
	$(BIN)/python benchmarks/broken_releases.py
	$(BIN)/python benchmarks/bisecting.py
	$(BIN)/python benchmarks/idoft.py
	$(BIN)/python benchmarks/databases.py $(DATABASE_URL)
	$(BIN)/python benchmarks/profiling.py
	$(BIN)/python benchmarks/splitting.py
	$(BIN)/python benchmarks/hunting.py
	$(BIN)/python benchmarks/hunting_packages.py
	$(BIN)/python benchmarks/hunting_databases.py $(DATABASE_URL)
	$(BIN)/python benchmarks/cluster.py
	$(BIN)/python benchmarks/history.py
	$(BIN)/python benchmarks/running.py
	$(BIN)/python benchmarks/merge_queue.py
	$(BIN)/python benchmarks/serving.py

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt -e .
	touch $@
