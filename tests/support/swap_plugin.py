"""Runs scikit-learn's own tests of trees or forests on fasttree's.

`run_swapped` starts a second pytest, which loads this module as a plugin and reads these variables:

SWAP_FORESTS  if set, the four forests are swapped in instead of the two trees
SWAP_XFAIL    comma-separated test functions that are expected to fail. `name[flag]` stands for the
              cases in which the parameter `flag` is true, and `name[id]` for one case
SWAP_STRICT   if set, each of those must exist and fail

The names of tests below are those of scikit-learn 1.10.
"""

import functools
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.inspection
import sklearn.tree

# These imports all come before the swap, so that each keeps its references to the real classes.
import fasttree

INSTALLED = tuple(map(int, sklearn.__version__.split(".")[:2]))
COUNT_FILE = "passes.txt"

TREES = ("DecisionTreeClassifier", "DecisionTreeRegressor")
FORESTS = (
    *("RandomForestClassifier", "RandomForestRegressor"),
    *("ExtraTreesClassifier", "ExtraTreesRegressor"),
)
SWAPS_FORESTS = bool(os.environ.get("SWAP_FORESTS"))
CLASSES = FORESTS if SWAPS_FORESTS else TREES

INTERNALS = {
    # Private helpers only; the estimator under test plays no part.
    "test_absolute_errors_precomputation_function",
    "test_check_n_classes",
    "test_check_node_ndarray",
    "test_check_value_ndarray",
    "test_criterion_copy",
    "test_realloc",
    "test_rgb_to_hexstring",
    "test_splitter_serializable",
    # Meaningful only for scikit-learn's compiled Tree and its allocator.
    "test_build_pruned_tree_infinite_loop",
    "test_build_pruned_tree_py",
    "test_different_bitness_joblib_pickle",
    "test_different_bitness_pickle",
    "test_huge_allocations",
}

# These build an ExtraTree in their body, so no parameter gives them away.
EXTRA_TREE_ONLY = {
    "test_missing_values_random_splitter_on_equal_nodes_no_missing",
    "test_random_splitter_missing_values_uses_non_missing_min_max",
    "test_regression_extra_tree_missing_values_toy",
}

# These have no parameter that names a forest, and build none of the four in their body.
NO_FOREST_PREFIXES = ("test_random_trees", "test_random_hasher")

FOREIGN_PREFIXES = ("ExtraTree", "RandomForest")
if SWAPS_FORESTS:
    FOREIGN_PREFIXES = ("RandomTreesEmbedding", "DecisionTree", "ExtraTreeC", "ExtraTreeR")

_patch = pytest.MonkeyPatch()
_dropped = Counter()
_fitted_ours = set()  # the ids of the tests that fitted one of our estimators
_passed = set()


def run_swapped(modules, known_failures, folder, *, forests=False):
    """Run scikit-learn's test modules, and count the tests that fit our estimators and pass.

    `known_failures` lists tests under the release from which they fail. No other test may fail.
    A release that is newer than all of those may have changed them, so there they need not fail.

    It takes another process, since the plugin rebinds scikit-learn's classes, and another folder,
    since this project's pytest settings are not scikit-learn's.
    """
    failing = [
        name for release, names in known_failures.items() if release <= INSTALLED for name in names
    ]
    search_path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(search_path),
        "SWAP_FORESTS": "yes" if forests else "",
        "SWAP_XFAIL": ",".join(failing),
        "SWAP_STRICT": "yes" if INSTALLED in known_failures else "",
    }
    command = [sys.executable, "-m", "pytest", "-q", "-p", "swap_plugin", "-p", "no:cacheprovider"]
    command += ["--pyargs", *modules]
    run = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return int((folder / COUNT_FILE).read_text(encoding="utf-8"))


def pytest_configure(config):
    home = sklearn.ensemble if SWAPS_FORESTS else sklearn.tree
    for name in CLASSES:
        ours = getattr(fasttree, name)
        _patch.setattr(home, name, ours)
        _patch.setattr(ours, "fit", _noting_the_test(ours.fit))
        if not SWAPS_FORESTS:
            _patch.setattr(ours, "fit", _with_split_details(ours.fit))


def pytest_unconfigure(config):
    _patch.undo()


def _is_foreign(param):
    """Tell whether a name, class or instance stands for an estimator not swapped."""
    if not isinstance(param, str):
        param = (param if isinstance(param, type) else type(param)).__name__
    return param.startswith(FOREIGN_PREFIXES)


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _names(item):
    """The names by which SWAP_XFAIL may list a test."""
    flags = [name for name, value in _parameters(item).items() if isinstance(value, int) and value]
    return {item.name, item.originalname, *(f"{item.originalname}[{flag}]" for flag in flags)}


def _noting_the_test(fit):
    @functools.wraps(fit)
    def noting_fit(model, *arguments, **options):
        test_id, _, _phase = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")
        _fitted_ours.add(test_id)
        return fit(model, *arguments, **options)

    return noting_fit


def _with_split_details(fit):
    """Give `tree_` an array of scikit-learn 1.10 that its tests read in passing."""

    @functools.wraps(fit)
    def detailed_fit(model, *arguments, **options):
        features, tree = fit(model, *arguments, **options).schema_.features, model.tree_
        counts = [len(each.levels) if each.kind == "nominal" else -1 for each in features]
        vars(tree).update(_n_categories=counts)
        return model

    return detailed_fit


def _tests_a_forest(item):
    if item.module.__name__.endswith("test_forest"):
        return not item.originalname.startswith(NO_FOREST_PREFIXES)
    return any(getattr(each, "__name__", None) in FORESTS for each in _parameters(item).values())


def _reason_to_drop(item):
    if item.originalname in INTERNALS:
        return "internals"
    if item.originalname in EXTRA_TREE_ONLY or any(map(_is_foreign, _parameters(item).values())):
        return "other estimators"
    if SWAPS_FORESTS and not _tests_a_forest(item):
        return "other estimators"
    return None


def _prepare(test_module):
    """Check that the swap took, and trim the tables that tests loop over."""
    for name in CLASSES:
        ours = getattr(fasttree, name)
        if getattr(test_module, name, ours) is not ours:
            raise pytest.UsageError(f"{test_module.__name__} was imported too early")
    for table_name in ("ALL_TREES", "CLF_TREES", "REG_TREES"):
        table = getattr(test_module, table_name, {})
        for key in [key for key in table if _is_foreign(key)]:
            del table[key]


def pytest_collection_modifyitems(config, items):
    xfail = set(os.environ.get("SWAP_XFAIL", "").split(","))
    is_strict = bool(os.environ.get("SWAP_STRICT"))
    kept, dropped, modules = [], [], set()
    for item in items:
        module = getattr(item, "module", None)
        if module is None or not module.__name__.startswith("sklearn."):
            kept.append(item)
            continue
        modules.add(module)
        reason = _reason_to_drop(item)
        if reason:
            _dropped[reason] += 1
            dropped.append(item)
            continue
        if xfail & _names(item):
            item.add_marker(pytest.mark.xfail(reason="SWAP_XFAIL", strict=is_strict))
        kept.append(item)
    if is_strict and (unknown := xfail.difference(*map(_names, kept))):
        raise pytest.UsageError(f"These known failures are not among the tests: {unknown}")
    for module in modules:
        _prepare(module)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        _passed.add(report.nodeid)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"deselected: {dict(_dropped)}")
    Path(COUNT_FILE).write_text(str(len(_passed & _fitted_ours)), encoding="utf-8")
