# Every target sets itself up in a virtual environment. It needs Python 3.11+ and a C compiler.
PYTHON ?= python3
VENV ?= .venv
ARGS ?=

BIN := $(VENV)/bin
KERNELS := $(wildcard $(foreach kind,pyx pxd pxi h,src/fasttree/*.$(kind) src/fasttree/_kernels/*.$(kind)))
SANITIZED := build/sanitized
# Some tools call others by name.
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: help demo test lint sanitize benchmark wheel clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' Makefile

demo: $(VENV)/fasttree $(VENV)/demo.group ## Time a large fit beside NumPy and scikit-learn
	@$(BIN)/python -m benchmarks.demo

test: $(VENV)/test.group $(VENV)/fasttree ## Run the tests; ARGS go to pytest
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/lint.group $(VENV)/fasttree ## Check style, types, stubs and Cython sources
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml \
		$(subst /,.,$(patsubst src/%.pyi,%,$(wildcard src/fasttree/_kernels/*.pyi)))
	$(BIN)/cython-lint $(filter-out %.h,$(KERNELS))

# Python itself is not instrumented, so the runtime is preloaded, with libstdc++ for packages that
# throw C++ exceptions. Python never frees all that it holds at exit; the tests look for leaks.
sanitize: $(VENV)/test.group $(VENV)/build.group $(VENV)/fasttree ## Test and fuzz under ASan, UBSan and bounds checks
	FASTTREE_SANITIZE=1 $(BIN)/python setup.py -q build -b $(SANITIZED) --build-lib $(SANITIZED)/lib
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	PYTHONMALLOC=malloc PYTHONPATH=$(CURDIR)/$(SANITIZED)/lib \
		$(BIN)/python -m pytest --capture=sys -m "not unsanitized" --fuzz-cases=3000 $(ARGS)

benchmark: $(VENV)/benchmark.group $(VENV)/fasttree ## Time fasttree and its peers; try ARGS=--quick
	$(BIN)/python -m benchmarks $(ARGS)

wheel: $(VENV)/wheel.group ## Build a Linux wheel from the sdist into dist/, and try it
	bash .ci/check-wheel

clean: ## Remove the virtual environment and all that was built
	rm -rf $(VENV) build dist src/*.egg-info src/fasttree/*.so src/fasttree/_kernels/*.so

$(VENV)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	@touch $@

$(VENV)/%.group: pyproject.toml | $(VENV)/pip
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@

$(VENV)/fasttree: pyproject.toml setup.py $(KERNELS) | $(VENV)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@
