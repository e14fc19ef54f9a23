PYTHON ?= python3
BIN := .venv/bin
SHELL := bash
.SHELLFLAGS := -o pipefail -c

BUILD_INPUTS := pyproject.toml setup.py $(shell find tb_plugin -name '*.[ch]')

.PHONY: demo test lint

# TensorBoard picks a free port, so the address comes from what it prints.
demo: .venv/.package
	@$(BIN)/tensorboard --logdir samples/runs $(FLAGS) 2>&1 | while IFS= read -r line; do \
	  echo "$$line"; \
	  [[ $$line =~ ^TensorBoard\ .*\ at\ (http[^ ]+) ]] || continue; \
	  url="$${BASH_REMATCH[1]}#profiler"; \
	  echo "The Profiler tab is at $$url"; \
	  if [[ -n $$BROWSER$$DISPLAY$$WAYLAND_DISPLAY || $$OSTYPE == darwin* ]]; then \
	    $(BIN)/python -m webbrowser -t "$$url" </dev/null >/dev/null 2>&1 & \
	  fi; \
	done

test: .venv/.package .venv/.test
	$(BIN)/pytest $(FLAGS)

lint: .venv/.package .venv/.test .venv/.lint node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	npm run lint

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The extensions are optional, so C that fails to compile would leave the old ones in use.
.venv/.package: $(BUILD_INPUTS) | $(BIN)/pip
	find tb_plugin -name '*.so' -delete
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml | .venv/.package
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund
