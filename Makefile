# Every target sets itself up in a virtual environment. It needs Python 3.14+ and a C compiler.
PYTHON ?= python3
VENV ?= .venv
ARGS ?=
BASE ?= HEAD

BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest --numprocesses=logical --dist=worksteal
# Some tools call others by name.
export PATH := $(abspath $(BIN)):$(PATH)

named = $(sort $(foreach pattern,$(1),$(shell find src/fasttree -name '$(pattern)')))
CYTHON := $(call named,*.pyx *.pxd *.pxi)
STUBS := $(call named,*.pyi)
MODULES := $(call named,*.py)
KERNELS := setup.py $(CYTHON) $(call named,*.h instruction_sets.py)
SOURCES := pyproject.toml MANIFEST.in README.md $(KERNELS) $(STUBS) $(MODULES)
# What it takes for the environment to import fasttree from src/.
INSTALLED := build/kernels $(VENV)/fasttree

.PHONY: help demo test lint sanitize portability benchmark compare wheel clean
.DELETE_ON_ERROR:
# Two pips must not write to one environment.
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' Makefile

demo: $(INSTALLED) $(VENV)/demo.group ## Time a large fit beside NumPy and scikit-learn
	@$(BIN)/python -m benchmarks.demo

test: $(VENV)/test.group $(INSTALLED) ## Run the tests; ARGS go to pytest
	$(PYTEST) $(ARGS)

lint: $(VENV)/lint.group $(INSTALLED) build/layers ## Check style, types, stubs and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml $(subst /,.,$(STUBS:src/%.pyi=%))
	@$(BIN)/cython-lint $(CYTHON)
	$(BIN)/python .ci/included_names.py
	PYTHONPATH=build/layers $(BIN)/lint-imports --no-cache --no-logo

# Python itself is not instrumented, so the runtime is preloaded, with libstdc++ for packages that
# throw C++ exceptions. Python never frees all that it holds at exit; the tests look for leaks.
# The ignored tests are of Python code, which only reads trees that the others also fit.
sanitize: $(VENV)/test.group $(VENV)/fasttree build/sanitized/done ## Test and fuzz under ASan, UBSan and bounds checks
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	PYTHONMALLOC=malloc PYTHONPATH=$(CURDIR)/build/sanitized/lib \
		$(PYTEST) --capture=sys -m "not unsanitized" --fuzz-cases=2400 \
		$(addprefix --ignore=tests/,export plot test_benchmarks.py test_docs.py) $(ARGS)

# Only the vector primitives differ by processor. Nothing in their headers calls them, so they are
# marked as used, or Clang would generate no code.
portability: $(VENV)/test.group $(VENV)/fasttree build/one-lane/done ## Test a one-lane Clang build, and compile for AArch64
	clang --target=aarch64-linux-gnu --sysroot=/usr/aarch64-linux-gnu -Werror -Dalways_inline=used \
		-c -o /dev/null -DFT_SET_LANES=4 -DFT_SET_HEADER='"portable.h"' -x c $(call named,vectors.h)
	PYTHONPATH=$(CURDIR)/build/one-lane/lib \
		$(PYTEST) tests/kernels --ignore=tests/kernels/test_robustness.py $(ARGS)

benchmark: $(VENV)/benchmark.group $(INSTALLED) ## Time fasttree and its peers; try ARGS=--quick
	$(BIN)/python -m benchmarks $(ARGS)

compare: $(VENV)/benchmark.group $(INSTALLED) ## Time this tree beside the commit BASE, and fail if it is slower
	$(BIN)/python -m benchmarks.compare $(BASE) $(ARGS)

wheel: $(VENV)/wheel.group build/package/log ## Audit the Linux wheel, put it in dist/, and try it
	bash .ci/check-wheel build/package

clean: ## Remove the virtual environment and all that was built
	rm -rf $(VENV) build dist src/*.egg-info $(call named,*.so)

$(VENV)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=26.2"
	@touch $@

$(VENV)/%.group: pyproject.toml | $(VENV)/pip
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@

# An editable install would compile the kernels again for each environment. Building the sdist
# leaves the package's metadata in src/.
$(VENV)/fasttree: pyproject.toml | $(VENV)/pip
	$(BIN)/python -m pip install --quiet --only-deps .
	echo "$(CURDIR)/src" >"$$($(BIN)/python -c 'import site; print(*site.getsitepackages()[:1])')/fasttree.pth"
	@touch $@

# The one normal build: the sdist, and from it a wheel that serves every Python.
build/package/log: $(SOURCES) | $(VENV)/build.group
	@rm -rf $(@D) && mkdir -p $(@D)
	$(BIN)/python -m build --outdir $(@D) >$@ 2>&1 || { cat $@; exit 1; }

# The wheel's compiled modules, put beside their sources. A change to Python code needs no new ones.
build/kernels: $(KERNELS)
	@$(MAKE) --no-print-directory build/package/log
	@rm -f $(call named,*.so)
	@$(BIN)/python -m zipfile --extract build/package/*.whl build/package/unpacked
	@cd build/package/unpacked && for module in $$(find . -name '*.so'); do \
		cp $$module "$(CURDIR)/src/$$module" || exit; done
	@touch $@

# Whole copies of the package, in other configurations.
build/sanitized/done: CONFIGURATION := FASTTREE_SANITIZE=1
build/one-lane/done: CONFIGURATION := CC=clang CFLAGS=-DFASTTREE_ONE_LANE
build/sanitized/done build/one-lane/done: $(KERNELS) $(MODULES) | $(VENV)/build.group
	$(CONFIGURATION) $(BIN)/python setup.py --quiet build --build-base $(@D) --build-lib $(@D)/lib
	@touch $@

# import-linter reads only .py files, so it gets a copy in which stubs stand for compiled modules.
build/layers: $(MODULES) $(STUBS)
	@rm -rf $@
	@for file in $(^:src/%=%); do \
		mkdir -p $@/$${file%/*} && cp src/$$file $@/$${file%i} || exit; done
