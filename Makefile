PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: book test browser bench bench-gpu pace rivals

book: .venv/installed
	$(BIN)/mbrl-book build

test: .venv/installed browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mbrl-book build --no-execute
	$(BIN)/mypy
	$(BIN)/pytest -q -n auto --maxprocesses 4
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadscope --nbval --nbval-current-env notebooks

browser: .venv/installed
	@if command -v chromium >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && grep -qsx ID=debian /etc/os-release; then \
		apt-get update -qq && apt-get install -qq -y chromium >/dev/null; \
	else $(BIN)/playwright install chromium; fi

bench: .venv/installed .venv-peers/installed
	$(BIN)/python tests/benchmarks/compare.py .venv-peers/bin/python
	$(BIN)/python tests/benchmarks/growth.py
	$(BIN)/python tests/benchmarks/doors.py

bench-gpu: .venv/installed
	$(BIN)/python tests/benchmarks/gpu.py

rivals: .venv/installed .venv-peers/installed
	$(BIN)/python tests/benchmarks/rivals.py .venv-peers/bin/python

pace: .venv/installed .venv-peers/installed
	$(BIN)/python tests/benchmarks/pace.py .venv-peers/bin/python

.venv/installed: requirements.lock pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install -q -r requirements.lock
	$(BIN)/python -m pip install -q --no-deps -e .
	touch $@

# mbrl-lib and d3rlpy pin old libraries that the parts which we time do not need.
.venv-peers/installed: tests/benchmarks/peers.txt .python-version
	$(PYTHON) -m venv --clear .venv-peers
	.venv-peers/bin/python -m pip install -q -r $<
	.venv-peers/bin/python -m pip install -q --no-deps mbrl==0.2.0 d3rlpy==2.8.1
	touch $@
