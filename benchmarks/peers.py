"""One adapter a library, each set up to grow the same tree or forest on one thread.

Libraries are imported by the process that times them, so only those selected need be installed.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import shapes
from benchmarks.measure import Budget, Measurement, measure_model
from benchmarks.numpy_tree import NumpyTree
from benchmarks.textbook_id3 import TextbookID3
from benchmarks.workloads import FOREST_SECTIONS, SECTIONS, Workload

GRID = {"max_depth": range(2, 15), "min_samples_leaf": range(3, 20)}
FOREST_FAMILIES = {"forest": "RandomForest", "saving": "RandomForest", "extra_trees": "ExtraTrees"}


@dataclass(frozen=True)
class Peer:
    name: str
    title: str
    build: Callable[[Workload], Any]
    handles: Collection[str] | None = None  # see Workload.needs; None stands for everything
    package: str | None = None
    sections: Collection[str] = tuple(section for section in SECTIONS if section != "scale")
    exact: bool = True  # its training error should agree with fasttree's
    by_default: bool = True
    is_compared: bool = False  # its forests' predictions, memory and scores are measured too

    def can_run(self, workload: Workload) -> bool:
        capable = self.handles is None or workload.needs <= set(self.handles)
        return capable and workload.section in self.sections

    def version(self) -> str | None:
        return metadata.version(self.package) if self.package else None

    def measure(self, workload: Workload, budget: Budget) -> Measurement:
        model = self.build(workload)
        return measure_model(model, workload, budget, is_compared=self.is_compared)


class ScikitLearn(Peer):
    """Nominal shapes compare the trees alone, so their columns are one-hot before the timing."""

    def can_run(self, workload: Workload) -> bool:
        return super().can_run(workload) and workload.job not in {"id3", "path_search"}

    def measure(self, workload: Workload, budget: Budget) -> Measurement:
        if "nominal" in workload.traits:
            data = shapes.one_hot(workload.load())
            workload = replace(workload, load=lambda: data)
        return super().measure(workload, budget)


class OneDal(Peer):
    """It hands what it cannot do to scikit-learn, whose time must not pass for its own."""

    def measure(self, workload: Workload, budget: Budget) -> Measurement:
        model = self.build(workload)
        result = measure_model(model, workload, budget)
        fitted_itself = hasattr(model, "_onedal_estimator")
        return result if fitted_itself else Measurement(failed="a fallback to scikit-learn")


class Rpart(Peer):
    """R times itself, so that starting it and reading the table are left out."""

    def version(self) -> str:
        return self._run("-e", 'cat(format(packageVersion("rpart")))')

    def measure(self, workload: Workload, budget: Budget) -> Measurement:
        X, y, *_ = workload.load()
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            X.assign(target=y).to_csv(file.name, index=False)
            script = Path(__file__).with_name("rpart.R")
            # R gets one second more than the limit, in which to start.
            timeout = budget.limit + 1
            seconds = self._run(script, file.name, *self.build(workload), timeout=timeout)
        return Measurement(fit=float(seconds))

    @staticmethod
    def _run(*arguments: object, timeout: float | None = None) -> str:
        command = ["Rscript", *map(str, arguments)]
        return subprocess.check_output(command, text=True, timeout=timeout)


def _rpart_sizes(workload: Workload) -> tuple[int, int]:
    return workload.params.get("min_samples_split", 2), workload.params.get("min_samples_leaf", 1)


def _model(library: Any, workload: Workload, **settings: Any) -> Any:
    """The workload's tree or forest, from a module that has scikit-learn's names."""
    task = "Classifier" if workload.classify else "Regressor"
    kind = getattr(library, FOREST_FAMILIES.get(workload.job, "DecisionTree") + task)
    return kind(random_state=0, **workload.params, **settings)


def _fasttree_model(workload: Workload, n_jobs: int = 1, **settings: Any) -> Any:
    import fasttree

    if workload.job == "id3":
        return fasttree.ID3Classifier(n_jobs=n_jobs)
    return _model(fasttree, workload, n_jobs=n_jobs, **settings)


def _fasttree(workload: Workload) -> Any:
    import fasttree

    tree = _fasttree_model(workload)
    if workload.job == "grid_search":
        return fasttree.TreeSearchCV(tree, GRID, cv=5, n_jobs=1)
    return fasttree.TreeSearchCV(tree, cv=5, n_jobs=1) if workload.job == "path_search" else tree


def _fasttree_with(vectors: str, workload: Workload) -> Any:
    os.environ["FASTTREE_VECTORS"] = vectors
    from fasttree._tree.paths import current_paths

    if current_paths().vectors != vectors:
        raise RuntimeError(f"fasttree was imported before {vectors} could be chosen.")
    return _fasttree_model(workload)


def _scikit_learn(workload: Workload) -> Any:
    from sklearn import compose, ensemble, model_selection, pipeline, preprocessing, tree

    if workload.section in FOREST_SECTIONS:
        return _model(ensemble, workload, n_jobs=1)
    model = _model(tree, workload)
    if workload.job == "grid_search":
        return model_selection.GridSearchCV(model, GRID, cv=5)
    if "frame" not in workload.traits:
        return model
    # The encoding is dense, because scikit-learn's trees refuse NaN in sparse input.
    one_hot = preprocessing.OneHotEncoder(sparse_output=False, dtype=np.float32)
    text = compose.make_column_selector(dtype_exclude=["number", "bool"])
    encoder = compose.make_column_transformer((one_hot, text), remainder="passthrough")
    return pipeline.make_pipeline(encoder, model)


def _snap_ml(workload: Workload) -> Any:
    import snapml

    if workload.job != "forest":
        return _model(snapml, workload, use_histograms=False, n_jobs=1)
    max_features = "sqrt" if workload.classify else None  # scikit-learn's defaults
    return _model(snapml, workload, use_histograms=False, max_features=max_features, n_jobs=1)


def _one_dal(workload: Workload) -> Any:
    from sklearnex import ensemble

    return _model(ensemble, workload, n_jobs=1)


def _numpy(workload: Workload) -> Any:
    return NumpyTree(classify=workload.classify, **workload.params)


class _YdfRegressor:
    def __init__(self, workload: Workload) -> None:
        import ydf

        ydf.verbose(0)
        max_depth = workload.params.get("max_depth")
        self.learner = partial(
            ydf.CartLearner,
            label="y",
            task=ydf.Task.REGRESSION,
            max_depth=-1 if max_depth is None else max_depth + 1,  # its root has depth 1
            min_examples=1,
            validation_ratio=0.0,
            sorting_strategy="PRESORT",
            num_threads=1,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        if sample_weight is None:
            self.model = self.learner().train({"x": X, "y": y})
        else:
            self.model = self.learner(weights="w").train({"x": X, "y": y, "w": sample_weight})

    def predict(self, X: Any) -> Any:
        return self.model.predict({"x": X}, num_threads=1)


ONE_PLAIN_TREE: dict[str, Any] = {
    "n_estimators": 1,
    "learning_rate": 1,
    "reg_lambda": 0,
    "min_child_weight": 0,
    "n_jobs": 1,
}


def _xgboost(workload: Workload) -> Any:
    from xgboost import XGBRegressor

    # The exact method demands a depth limit.
    max_depth = workload.params.get("max_depth", 2**20)
    return XGBRegressor(tree_method="exact", max_depth=max_depth, **ONE_PLAIN_TREE)


def _lightgbm(workload: Workload) -> Any:
    from lightgbm import LGBMRegressor

    max_depth = workload.params.get("max_depth", -1)
    return LGBMRegressor(
        max_depth=max_depth,
        num_leaves=workload.params.get("max_leaf_nodes", 2**max_depth),
        min_child_samples=1,
        force_col_wise=True,  # otherwise it first tries both of its layouts
        verbose=-1,
        **ONE_PLAIN_TREE,
    )


LIMITED = ("fit", "max_depth", "weights")
PLAIN = (*LIMITED, "full_tree")
FOREST = ("forest", "n_estimators", "full_tree", "many_classes")
SNAP_ML = (*PLAIN, *FOREST, "max_features", "min_samples_leaf")
NUMPY = ("fit", "max_depth", "full_tree", "many_classes", "nan")
PATH_SEARCH = ("path_search", "full_tree", "min_samples_split", "min_samples_leaf")
optional = partial(Peer, by_default=False)

FASTTREE = Peer("fasttree", "fasttree", _fasttree, sections=tuple(SECTIONS), is_compared=True)
OTHERS = [
    Peer("fasttree-one-fit", "fasttree, one fit", _fasttree_model, PATH_SEARCH),
    Peer(
        "fasttree-reading",
        "fasttree, reading alone",
        # No table has enough rows for this tree to split, so its fit does all but the growing.
        partial(_fasttree_model, min_samples_split=2**30),
        (*PLAIN, "frame"),
        sections=["frames"],
        exact=False,
    ),
    ScikitLearn(
        "scikit-learn", "scikit-learn", _scikit_learn, None, "scikit-learn", is_compared=True
    ),
    OneDal("onedal", "oneDAL (binned)", _one_dal, FOREST, "scikit-learn-intelex", exact=False),
    Peer("snapml", "Snap ML exact", _snap_ml, SNAP_ML, "snapml"),
    Peer("numpy", "pure NumPy", _numpy, NUMPY, "numpy", sections=["headline", "tables"]),
    Peer("textbook-id3", "textbook ID3", lambda _: TextbookID3(), ("id3", "full_tree")),
    optional("ydf", "YDF CART", _YdfRegressor, PLAIN, "ydf"),
    optional("xgboost", "XGBoost exact", _xgboost, (*PLAIN, "nan"), "xgboost-cpu"),
    optional(
        "lightgbm",
        "LightGBM (approximate)",
        _lightgbm,
        (*LIMITED, "nan", "max_leaf_nodes"),
        "lightgbm",
        exact=False,
    ),
    Rpart("rpart", "rpart", _rpart_sizes, PATH_SEARCH, by_default=False),
]


def all_peers(other_vectors: Sequence[str]) -> list[Peer]:
    """Every peer, with fasttree on each of these instruction sets besides its usual one."""
    peers, n_cores = [FASTTREE], len(os.sched_getaffinity(0))
    for n in (n for n in (2, 4, 8, 16) if n <= n_cores):
        build, sections = partial(_fasttree_model, n_jobs=n), ["headline", "forests"]
        peers += [Peer(f"fasttree-{n}-threads", f"fasttree, {n} threads", build, sections=sections)]
    for name in other_vectors:
        build = partial(_fasttree_with, name)
        peers += [Peer(f"fasttree-{name}", f"fasttree, {name}", build, sections=["headline"])]
    return peers + OTHERS
