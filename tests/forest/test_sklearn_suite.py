"""scikit-learn's common checks and its own forest tests, run on our forests."""

import inspect

import pytest
import sklearn.ensemble
from sklearn.utils.estimator_checks import parametrize_with_checks

from forests import FORESTS
from swap_plugin import run_swapped

MODULES = ["sklearn.ensemble.tests.test_forest", "sklearn.tree.tests.test_monotonic_tree"]

# By the release from which they fail. docs/differences.md gives the reason for each.
KNOWN_FAILURES = {
    (1, 10): [
        "test_oob_not_computed_twice",
        "test_mse_criterion_object_segfault_smoke_test",
        "test_categorical_absolute_error_unsupported",
        "test_extratrees_high_cardinality_categorical",
        "test_warm_start_with_categorical_features_raises",
        "test_invalid_categorical",
        "test_no_sparse_with_categorical",
        "test_fit_categorical_raw_labels_are_reencoded",
        "test_categorical_from_dtype_propagated_to_trees",
        "test_fit_categorical_missing_and_unknown_values[RandomForestRegressor]",
    ],
}
# Well below the count of any release, and far above that of a run in which the swap went wrong.
FEWEST_PASSES = 300


@pytest.mark.unsanitized
def test_scikit_learns_forest_tests_pass(tmp_path):
    assert run_swapped(MODULES, KNOWN_FAILURES, tmp_path, forests=True) >= FEWEST_PASSES


def checks_that_must_fail(forest):
    """As they do for scikit-learn's forests."""
    names = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    return dict.fromkeys(names, "repeated rows are drawn otherwise") if forest.bootstrap else {}


@parametrize_with_checks(
    [kind(5) for kind in FORESTS], expected_failed_checks=checks_that_must_fail
)
@pytest.mark.filterwarnings("default")
@pytest.mark.unsanitized
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", FORESTS)
def test_a_forest_has_its_parents_parameters_and_none_of_its_public_methods(kind):
    parent = getattr(sklearn.ensemble, kind.__name__)
    assert issubclass(kind, parent)
    ours, theirs = kind().get_params(), parent().get_params()
    further = {"categorical_features": "from_dtype", "level_penalty": 1.25, "smoothing": 0.0}
    further["unseen_levels"] = "average"
    assert ours == theirs | further | ({"quantile": 0.5} if "Regressor" in kind.__name__ else {})
    assert next(iter(inspect.signature(kind).parameters)) == "n_estimators"
    generic = ("_", "get_", "set_")  # what scikit-learn builds for any estimator
    for name in dir(parent):
        owner = next(base for base in kind.__mro__ if name in vars(base))
        assert name.startswith(generic) or owner.__module__.startswith("fasttree."), name
