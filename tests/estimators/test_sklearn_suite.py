"""scikit-learn's own tree tests, run on our estimators."""

from swap_plugin import run_swapped

MODULES = ["test_tree", "test_export", "test_monotonic_tree", "test_split"]

# By the release from which they fail. docs/differences.md gives the reason for each.
KNOWN_FAILURES = {
    (1, 10): [
        "test_almost_constant_feature",
        "test_big_input",
        "test_export_text",
        "test_export_text_feature_class_names_array_support",
        "test_error",
        "test_fit_categorical_with_absolute_error",
        "test_decision_tree_best_splitter_rejects_categorical_limits",
        "test_predict_sparse_int64_indices_raises",
        "test_invalid_categorical",
        "test_no_sparse_with_categorical",
        "test_random_splitter_high_cardinality_categorical",
        "test_fit_categorical_raw_labels_are_reencoded",
        "test_split_impurity[categorical]",
    ],
}
# Well below the count of any release, and far above that of a run in which the swap went wrong.
FEWEST_PASSES = 300


def test_scikit_learns_tree_tests_pass(tmp_path):
    modules = [f"sklearn.tree.tests.{name}" for name in MODULES]
    assert run_swapped(modules, KNOWN_FAILURES, tmp_path) >= FEWEST_PASSES
