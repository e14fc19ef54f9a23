PYTHON ?= python3
BIN := .venv/bin
SHELL := bash
.SHELLFLAGS := -o pipefail -c

BUILD_INPUTS := pyproject.toml setup.py $(shell find tb_plugin -name '*.[ch]')
SANITIZERS := -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZING = -dict=tests/fuzz/json.dict -max_len=2048 -max_total_time=1200 -artifact_prefix=build/fuzz/ $(FLAGS)

.PHONY: demo test test-fast lint sanitize fuzz fuzz-sweeps fuzz-readers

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

test-fast: .venv/.package .venv/.test
	$(BIN)/pytest -n 2 -m 'not slow and not browser' $(FLAGS)

# A copy of the package is built, so that the extensions in use stay fast. Python's own allocator
# would hide a read past the end of its bytes, and its -fwrapv an overflow.
sanitize: .venv/.package .venv/.test
	rm -rf build/sanitize
	CFLAGS="$(SANITIZERS) -fno-wrapv" LDFLAGS="$(SANITIZERS)" \
	  $(BIN)/python setup.py --quiet build --build-base build/sanitize --build-lib build/sanitize
	test $$(grep -rl --include='*.so' __asan_init build/sanitize | wc -l) = 2
	cp -r tests pyproject.toml build/sanitize
	cd build/sanitize && ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16 \
	  PYTHONMALLOC=malloc HYPOTHESIS_STORAGE_DIRECTORY=../../.hypothesis \
	  LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
	  $(abspath $(BIN))/python -m pytest --quiet --capture=sys \
	  -k 'not [python and not python] and not real_traces and not logdirs and not test_source' \
	  tests/reader tests/sampler tests/store/test_args.py \
	  tests/sampler/test_forest.py tests/sampler/test_groups.py tests/sampler/test_tree_totals.py $(FLAGS)

fuzz:
	mkdir -p build/fuzz/scanner
	clang $(SANITIZERS) -fsanitize=fuzzer -O1 tests/fuzz/scanner.c -o build/fuzz/fuzz-scanner
	build/fuzz/fuzz-scanner $(FUZZING) build/fuzz/scanner tests/fuzz/seeds

fuzz-sweeps:
	mkdir -p build/fuzz/sweeps
	clang $(SANITIZERS) -fsanitize=fuzzer -O1 tests/fuzz/sweeps.c -o build/fuzz/fuzz-sweeps \
	  $$($(PYTHON)-config --embed --includes --ldflags)
	build/fuzz/fuzz-sweeps $(FUZZING) -detect_leaks=0 build/fuzz/sweeps

fuzz-readers: .venv/.package .venv/.test .venv/.fuzz
	mkdir -p build/fuzz/readers
	$(BIN)/python -m tests.fuzz.readers $(FUZZING) build/fuzz/readers tests/fuzz/seeds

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

.venv/.test .venv/.lint .venv/.fuzz: .venv/.%: pyproject.toml | .venv/.package
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund
