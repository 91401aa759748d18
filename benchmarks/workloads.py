"""What is timed, and the speed-up over scikit-learn that each workload should reach."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data

SECTIONS = {
    "headline": "Headline fits",
    "variants": "Options and shapes",
    "tables": "Real tables, text coded as integers",
    "hostile": "Hostile shapes",
    "frames": "Frames as they come",
    "search": "Pruning and search",
    "scale": "Memory and scale",
}
Job = Literal["fit", "id3", "pruning_path", "grid_search", "path_search"]
Trait = Literal["frame", "many_classes", "nan", "outputs", "sparse", "weights"]


@dataclass(frozen=True)
class Workload:
    section: str
    name: str
    load: Callable[[], Data]
    floor: float | None = None  # the least speed-up over the reference peer
    params: dict[str, Any] = field(default_factory=dict)  # in scikit-learn's names
    traits: tuple[Trait, ...] = ()
    classify: bool = True
    job: Job = "fit"

    @property
    def needs(self) -> set[str]:
        """Everything that a peer must be able to do in order to take part."""
        options = {value if key == "criterion" else key for key, value in self.params.items()}
        limited = options & {"max_depth", "max_leaf_nodes"}
        return {self.job, *self.traits, *options, *([] if limited else ["full_tree"])}

    @property
    def reference(self) -> str:
        return "textbook-id3" if self.job == "id3" else "scikit-learn"


def catalogue(shrink: int, folder: Path | None) -> list[Workload]:
    """All workloads, with their rows divided by `shrink`, in the order of SECTIONS."""
    found = [*_headline(shrink), *_variants(shrink), *_hostile(shrink), *_other_jobs(shrink)]
    found += _scale(shrink)
    for path in sorted(folder.glob("*.parquet")) if folder else []:
        found += _real_table(path, shrink)
    return sorted(found, key=lambda workload: list(SECTIONS).index(workload.section))


def _headline(shrink: int) -> Iterator[Workload]:
    for make in datasets.classes, datasets.regression:
        load, classify = partial(make, 1_000_000 // shrink), make is datasets.classes
        for size, params in ("depth-10", {"max_depth": 10}), ("full", {}):
            name = f"{make.__name__}-{size}"
            yield Workload("headline", name, load, params=params, classify=classify)


def _variants(shrink: int) -> Iterator[Workload]:
    n = 200_000 // shrink
    case = partial(Workload, "variants")
    regressor = partial(case, classify=False)
    classes, regression = partial(datasets.classes, n), partial(datasets.regression, n)
    yield case("float64", partial(classes, dtype=np.float64), 25)
    yield case("entropy", classes, 25, {"criterion": "entropy"})
    yield case("7-classes", partial(classes, n_classes=7), 25, traits=("many_classes",))
    yield case("weights", partial(datasets.weighted, n), 25, traits=("weights",))
    yield case("15-percent-nan", partial(datasets.gaps, n), 25, traits=("nan",))
    yield regressor("poisson", partial(datasets.counts, n), 25, {"criterion": "poisson"})
    yield regressor("500-leaves", regression, 25, {"max_leaf_nodes": 500})
    yield case("wide", partial(datasets.classes, 3_000 // shrink, 2_000), 25)
    yield regressor("4-outputs", partial(datasets.four_outputs, n), 15, traits=("outputs",))
    yield case("stump", classes, 15, {"max_depth": 1})
    yield case("sqrt-features", classes, 8, {"max_features": "sqrt"})
    half = partial(datasets.regression, n // 2)
    yield regressor("absolute-error", half, 5, {"criterion": "absolute_error"})
    large = partial(datasets.sparse_square, 100_000 // shrink, 50)
    yield case("sparse-depth-20", large, 3, {"max_depth": 20}, ("sparse",))
    small = partial(datasets.sparse_square, 10_000 // shrink, 50)
    yield case("sparse-full", small, 3, traits=("sparse",))
    yield case("iris", datasets.iris, 3, traits=("many_classes",))


def _hostile(shrink: int) -> Iterator[Workload]:
    n = 100_000 // shrink
    case = partial(Workload, "hostile", floor=1)
    for make in (
        datasets.sorted_columns,
        datasets.constant_columns,
        datasets.mostly_one_value,
        datasets.pure_noise,
        datasets.rare_positives,
        datasets.one_column,
    ):
        yield case(make.__name__.replace("_", "-"), partial(make, n))
    yield case("outlier", partial(datasets.outlier, n), classify=False)
    thousand = partial(datasets.classes, n // 10, 10, n_classes=1_000 // shrink)
    yield case("1000-classes", thousand, traits=("many_classes",))
    yield case("chain", partial(datasets.chain, n // 10))


def _other_jobs(shrink: int) -> Iterator[Workload]:
    categories = partial(datasets.categories, 1_000_000 // shrink)
    yield Workload("frames", "id3", categories, 100, job="id3")
    table = partial(datasets.regression, 50_000 // shrink)
    yield Workload("search", "pruning-path", table, 100, classify=False, job="pruning_path")


def _scale(shrink: int) -> Iterator[Workload]:
    case = partial(Workload, "scale")
    for make in datasets.classes, datasets.regression:
        load = partial(make, 5_000_000 // shrink, 40, np.float64)
        name, classify = f"memory-{make.__name__}", make is datasets.classes
        yield case(name, load, params={"max_depth": 12}, classify=classify)
    tenfold = partial(datasets.classes, 10_000_000 // shrink)
    yield case("tenfold-classes-depth-10", tenfold, params={"max_depth": 10})
    yield case("tenfold-classes-full", tenfold)
    mapped = partial(datasets.memory_map, 50_000_000 // shrink)
    yield case("mapped-depth-10", mapped, params={"max_depth": 10})


def _real_table(path: Path, shrink: int) -> Iterator[Workload]:
    X, y, *_ = datasets.frame(path)
    name, classify = path.stem, not datasets.is_regression(y)
    step = max(1, min(shrink, len(X) // 1_000))
    frame = partial(datasets.frame, path, step)
    case = partial(Workload, classify=classify)
    if len(X) >= 4_000:
        traits: tuple[Trait, ...] = ("many_classes",) if classify and y.nunique() > 2 else ()
        if X.select_dtypes("number").isna().any(axis=None):
            traits += ("nan",)
        floor = 25 if name in {"flights", "fashion_mnist"} else 8
        yield case("tables", name, partial(datasets.coded, path, step), floor, traits=traits)
    if name in {"flights", "adult"}:
        yield case("frames", f"{name}-frame", frame, 10, traits=("frame",))
    if name in {"flights", "ames"}:
        yield case("search", f"{name}-path", frame, job="path_search")
        rpart_defaults = {"min_samples_split": 20, "min_samples_leaf": 7}
        yield case("search", f"{name}-path-leaf-7", frame, params=rpart_defaults, job="path_search")
    if name == "boston":
        part = partial(datasets.training_part, path)
        yield case("search", "boston-grid", part, 50, job="grid_search")
