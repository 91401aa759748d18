r"""Run scikit-learn's own tree tests against another implementation.

    SWAP_MODULE=fasttree python -m pytest -p swap_plugin --pyargs \
        sklearn.tree.tests.test_tree sklearn.tree.tests.test_export \
        sklearn.tree.tests.test_monotonic_tree sklearn.tree.tests.test_split

SWAP_MODULE   module providing DecisionTreeClassifier and DecisionTreeRegressor
SWAP_EXPORTS  set to 1 to take the three export functions from it as well
SWAP_XFAIL    comma-separated test functions expected to fail (strictly)

The names below are those of scikit-learn 1.9.1.
"""

import importlib
import os
from collections import Counter

import pytest

CLASSES = ("DecisionTreeClassifier", "DecisionTreeRegressor")
EXPORTS = ("export_graphviz", "export_text", "plot_tree")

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

FOREIGN_PREFIXES = ("ExtraTree", "RandomForest")

_patch = pytest.MonkeyPatch()
_dropped = Counter()


def pytest_configure(config):
    name = os.environ.get("SWAP_MODULE")
    if not name:
        raise pytest.UsageError("swap_plugin needs SWAP_MODULE=<module name>")

    # Import first, patch second: the ensembles and the module under test must
    # keep their references to the real classes.
    import sklearn.ensemble
    import sklearn.inspection
    import sklearn.tree

    module = importlib.import_module(name)
    wanted = CLASSES + (EXPORTS if os.environ.get("SWAP_EXPORTS") == "1" else ())
    for attr in wanted:
        new = getattr(module, attr, None)
        if new is None or (attr in CLASSES and new is getattr(sklearn.tree, attr)):
            raise pytest.UsageError(f"{name} has no {attr} of its own")
        _patch.setattr(sklearn.tree, attr, new)


def pytest_unconfigure(config):
    _patch.undo()


def _is_foreign(param):
    """Tell whether a name, class or instance stands for an estimator not swapped."""
    if not isinstance(param, str):
        param = (param if isinstance(param, type) else type(param)).__name__
    return param.startswith(FOREIGN_PREFIXES)


def _reason_to_drop(item):
    if item.originalname in INTERNALS:
        return "internals"
    params = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if item.originalname in EXTRA_TREE_ONLY or any(map(_is_foreign, params)):
        return "extra trees and forests"
    return None


def _prepare(test_module):
    """Check that the swap took, and trim the tables that tests loop over."""
    swapped = importlib.import_module(os.environ["SWAP_MODULE"])
    for attr in CLASSES:
        ours = getattr(swapped, attr)
        if getattr(test_module, attr, ours) is not ours:
            raise pytest.UsageError(f"{test_module.__name__} was imported too early")
    for table_name in ("ALL_TREES", "CLF_TREES", "REG_TREES"):
        table = getattr(test_module, table_name, {})
        for key in [key for key in table if _is_foreign(key)]:
            del table[key]


def pytest_collection_modifyitems(config, items):
    xfail = {name.strip() for name in os.environ.get("SWAP_XFAIL", "").split(",")}
    kept, dropped, modules = [], [], set()
    for item in items:
        module = getattr(item, "module", None)
        if module is None or not module.__name__.startswith("sklearn.tree.tests."):
            kept.append(item)
            continue
        modules.add(module)
        reason = _reason_to_drop(item)
        if reason:
            _dropped[reason] += 1
            dropped.append(item)
            continue
        if item.originalname in xfail:
            item.add_marker(pytest.mark.xfail(reason="SWAP_XFAIL", strict=True))
        kept.append(item)
    for module in modules:
        _prepare(module)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(
        f"swapped in {os.environ['SWAP_MODULE']}; deselected {dict(_dropped)}"
    )
