"""scikit-learn's own tree tests, run on our estimators."""

import sklearn

from swap_plugin import run_swapped

MODULES = ["test_tree", "test_export", "test_monotonic_tree", "test_split"]

# docs/differences.md gives the reason for each.
FAILING_ON_1_9 = [
    "test_almost_constant_feature",
    "test_big_input",
    "test_export_text",
    "test_export_text_feature_class_names_array_support",
]
FAILING_ON_1_10 = [
    *FAILING_ON_1_9,
    "test_error",
    "test_fit_categorical_with_absolute_error",
    "test_decision_tree_best_splitter_rejects_categorical_limits",
    "test_predict_sparse_int64_indices_raises",
    "test_invalid_categorical",
    "test_no_sparse_with_categorical",
    "test_random_splitter_high_cardinality_categorical",
    "test_fit_categorical_raw_labels_are_reencoded",
    "test_split_impurity[categorical]",
]
# For each release, the tests that must fail and the summary of the run.
EXPECTED = {
    "1.9": (FAILING_ON_1_9, "380 passed, 413 deselected, 6 xfailed"),
    "1.10": (FAILING_ON_1_10, "425 passed, 3 skipped, 439 deselected, 36 xfailed"),
}


def test_scikit_learns_tree_tests_pass(tmp_path):
    failing, summary = EXPECTED[".".join(sklearn.__version__.split(".")[:2])]
    modules = [f"sklearn.tree.tests.{name}" for name in MODULES]
    assert summary in run_swapped(modules, failing, tmp_path)
