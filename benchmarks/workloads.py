"""What is timed, and the speed-up over scikit-learn that each workload should reach."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.datasets import load_diabetes, load_iris

from benchmarks import datasets, real_tables, shapes
from benchmarks.datasets import Data


class Section(NamedTuple):
    title: str
    patience: float = 0.3  # seconds for which a quick fit is repeated
    limit: float = 120  # seconds after which a fit is given up


SECTIONS = {
    "headline": Section("Headline fits", patience=1),
    "tables": Section("Real tables, text coded as integers", patience=1),
    "frames": Section("Frames as they come"),
    "variants": Section("Options"),
    "shapes": Section("Odd shapes", limit=10),
    "search": Section("Pruning and search"),
    "forests": Section("Random forests", patience=0.5),
    "extra": Section("Extra trees", patience=0.5),
    "scale": Section("Memory and scale"),
}
FOREST_SECTIONS = ("forests", "extra")
Load = Callable[[], Data]
Job = Literal[
    "fit", "id3", "pruning_path", "grid_search", "path_search", "forest", "extra_trees", "saving"
]
Trait = Literal["frame", "many_classes", "nan", "nominal", "outputs", "sparse", "weights"]

ANY_SHAPE_FLOOR = 5
REAL_TABLE_FLOOR = 12
HIGHER_FLOORS = {"flights": 25, "fashion_mnist": 25, "flights-frame": 10, "adult-frame": 10}
# On a smaller real table the call's overhead dominates, and a larger one takes the peers minutes.
FEWEST_REAL_ROWS = 2_000
MOST_USUAL_CELLS = 10_000_000
# A forest has the default 100 trees. It has fewer where the peers would otherwise take minutes.
USUAL_TREES, FEW_TREES = 100, 10
FEW_TREES_ABOVE_CELLS = 1_000_000


@dataclass(frozen=True)
class Workload:
    section: str
    name: str
    load: Load
    floor: float | None = None  # the least speed-up over the reference peer
    params: dict[str, Any] = field(default_factory=dict)  # in scikit-learn's names
    traits: tuple[Trait, ...] = ()
    classify: bool = False
    job: Job = "fit"
    huge: bool = False  # timed only on request
    compare_errors: bool = True  # False where equally good trees differ in their training errors

    @property
    def needs(self) -> set[str]:
        """Everything that a peer must be able to do in order to take part."""
        options = {value if key == "criterion" else key for key, value in self.params.items()}
        limited = options & {"max_depth", "max_leaf_nodes"}
        return {self.job, *self.traits, *options, *([] if limited else ["full_tree"])}

    @property
    def reference(self) -> str:
        return "textbook-id3" if self.job == "id3" else "scikit-learn"

    def with_classes(self, n_classes: int = 2) -> Workload:
        """The same fit as a classification, with the target cut into classes."""
        many: tuple[Trait, ...] = ("many_classes",) if n_classes > 2 else ()
        classes = replace(self, classify=True, traits=self.traits + many)
        return replace(classes, load=lambda: datasets.cut(self.load(), n_classes))

    def for_both_tasks(self, classes_floor: float | None = None) -> Iterator[Workload]:
        """The fit with two classes, which may have a floor of its own, and then as it is."""
        floor = classes_floor or self.floor
        yield replace(self.with_classes(), name=f"classes-{self.name}", floor=floor)
        yield replace(self, name=f"regression-{self.name}")


def matches(patterns: Sequence[str], *names: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns for name in names)


def catalogue(shrink: int, folder: Path | None, *, huge: bool = False) -> list[Workload]:
    """The workloads, with their rows divided by `shrink`, in the order of SECTIONS."""
    parts = _headline, _variants, _odd_tables, _odd_options, _nominal, _other_jobs, _scale
    found = [workload for part in (*parts, _made_up_forests) for workload in part(shrink)]
    for path in sorted(folder.glob("*.parquet")) if folder else []:
        found += _real_table(path, shrink)
    found.sort(key=lambda workload: list(SECTIONS).index(workload.section))
    return [workload for workload in found if huge or not workload.huge]


def _weighted(load: Load) -> Load:
    return lambda: datasets.with_weights(load())


def _counted(load: Load, typical: float) -> Load:
    return lambda: datasets.with_counts(load(), typical)


def _headline(shrink: int) -> Iterator[Workload]:
    load = partial(datasets.regression, 1_000_000 // shrink)
    yield from Workload("headline", "depth-10", load, params={"max_depth": 10}).for_both_tasks()
    yield from Workload("headline", "full", load).for_both_tasks()


def _variants(shrink: int) -> Iterator[Workload]:
    n = 200_000 // shrink
    case = partial(Workload, "variants")
    table, wider = partial(datasets.regression, n), partial(datasets.regression, n, 24)
    yield from case("float64", partial(wider, np.float64), 55).for_both_tasks(25)
    yield case("entropy", wider, 50, {"criterion": "entropy"}).with_classes()
    yield case("7-classes", wider, 50).with_classes(7)
    yield from case("weights", _weighted(wider), 25, traits=("weights",)).for_both_tasks(50)
    yield case("poisson", _counted(table, np.exp(2)), 25, {"criterion": "poisson"})
    half = partial(datasets.regression, n // 2)
    yield case("absolute-error", half, 10, {"criterion": "absolute_error"})
    outputs = case("4-outputs", partial(datasets.four_outputs, n), 15, traits=("outputs",))
    yield from outputs.for_both_tasks(ANY_SHAPE_FLOOR)
    large = partial(datasets.sparse_square, 100_000 // shrink)
    small = partial(datasets.sparse_square, 10_000 // shrink)
    for workload in (
        case("15-percent-nan", partial(datasets.gaps, n, 0.15), 25, traits=("nan",)),
        case("500-leaves", table, 25, {"max_leaf_nodes": 500}),
        case("wide", partial(datasets.regression, 3_000 // shrink, 2_000), 25),
        case("stump", table, 15, {"max_depth": 1}),
        case("sqrt-features", table, 20, {"max_features": "sqrt"}),
        case("sparse-depth-20", large, ANY_SHAPE_FLOOR, {"max_depth": 20}, ("sparse",)),
        case("sparse-full", small, ANY_SHAPE_FLOOR, traits=("sparse",)),
    ):
        yield from workload.for_both_tasks()
    iris = case("iris", lambda: Data(*load_iris(return_X_y=True)), ANY_SHAPE_FLOOR)
    yield replace(iris, traits=("many_classes",), classify=True)
    yield case("diabetes", lambda: Data(*load_diabetes(return_X_y=True)), ANY_SHAPE_FLOOR)


def _shape(name: str, load: Load, *traits: Trait, **params: Any) -> Workload:
    return Workload("shapes", name, load, ANY_SHAPE_FLOOR, params, traits)


def _poisson_on_small_counts(name: str, load: Load, *traits: Trait) -> Workload:
    """No leaf may hold only zeros, so ties decide how closely a full tree fits."""
    workload = _shape(name, _counted(load, 1), *traits, criterion="poisson")
    return replace(workload, compare_errors=False)


def _odd_tables(shrink: int) -> Iterator[Workload]:
    """Odd shapes are many, so each is small enough for scikit-learn to fit in a second or two."""
    sizes: dict[Callable[[int], Data], int] = {
        shapes.sorted_columns: 50_000,
        shapes.constant_columns: 100_000,
        shapes.copied_columns: 20_000,
        shapes.mostly_one_value: 50_000,
        shapes.flags: 50_000,
        shapes.ratings: 50_000,
        shapes.repeated_rows: 500_000,
        shapes.heavy_tails: 50_000,
        shapes.timestamps: 50_000,
        shapes.column_major: 50_000,
        shapes.one_column: 100_000,
        shapes.outlier: 50_000,
        shapes.pure_noise: 30_000,
        shapes.rare_positives: 100_000,
        shapes.chain: 5_000,
    }
    for make, n_rows in sizes.items():
        name = make.__name__.replace("_", "-")
        yield from _shape(name, partial(make, n_rows // shrink)).for_both_tasks()
    for workload in (
        _shape("400-constant-columns", partial(shapes.constant_columns, 10_000 // shrink, 3, 400)),
        _shape("few-rows", partial(datasets.regression, 100, 10_000 // shrink)),
        _shape("90-percent-nan", partial(datasets.gaps, 30_000 // shrink, 0.9), "nan"),
        _shape("99-percent-nan", partial(datasets.gaps, 30_000 // shrink, 0.99), "nan"),
        _shape("nan-diagonal", partial(shapes.nan_diagonal, 700 // shrink), "nan"),
    ):
        yield from workload.for_both_tasks()
    table = partial(datasets.regression, 5_000 // shrink, 10)
    yield _shape("1000-classes", table).with_classes(1_000 // shrink)


def _odd_options(shrink: int) -> Iterator[Workload]:
    table = partial(datasets.regression, 50_000 // shrink)
    repeated = partial(shapes.repeated_rows, 500_000 // shrink)
    sparse = partial(datasets.sparse_square, 5_000 // shrink)
    for workload in (
        _shape("random-splitter", table, splitter="random"),
        _shape("leaves-of-50", table, min_samples_leaf=50),
        _shape("uneven-weights", partial(shapes.uneven_weights, 50_000 // shrink), "weights"),
        _shape("repeated-rows-weights", _weighted(repeated), "weights"),
        _shape("sparse-sqrt", sparse, "sparse", max_features="sqrt"),
    ):
        yield from workload.for_both_tasks()
    yield _shape("repeated-rows-class-weight", repeated, class_weight="balanced").with_classes(4)
    yield _shape("sparse-entropy", sparse, "sparse", criterion="entropy").with_classes()
    noisy = partial(shapes.noisy_sparse, 5_000 // shrink)
    yield _shape("sparse-10-classes", noisy, "sparse").with_classes(10)
    small = partial(datasets.regression, 20_000 // shrink)
    yield _shape("absolute-error-weights", _weighted(small), "weights", criterion="absolute_error")
    yield _poisson_on_small_counts("poisson-small-counts", small)
    counts = _counted(partial(datasets.regression, 5_000 // shrink), 1)
    yield _shape("absolute-error-small-counts", counts, criterion="absolute_error")


def _nominal(shrink: int) -> Iterator[Workload]:
    """With many classes, Poisson or several outputs, no one order of levels has the best subset."""
    for n_levels in 12, 15:
        name, table = f"{n_levels}-levels", partial(shapes.nominal, 20_000 // shrink, n_levels)
        yield from _shape(name, table, "nominal").for_both_tasks()
        yield _shape(f"{name}-10-classes", table, "nominal").with_classes(10)
        yield _poisson_on_small_counts(f"{name}-poisson", table, "nominal")
        outputs = _shape(f"{name}-3-outputs", partial(table, n_outputs=3), "nominal", "outputs")
        yield from outputs.for_both_tasks()
    many = partial(shapes.nominal, 10_000 // shrink, 200, n_columns=2)
    yield from _shape("200-levels", many, "nominal").for_both_tasks()


def _other_jobs(shrink: int) -> Iterator[Workload]:
    categories = partial(datasets.categories, 1_000_000 // shrink)
    yield Workload("frames", "id3", categories, 100, classify=True, job="id3")
    table = partial(datasets.regression, 50_000 // shrink)
    path = Workload("search", "pruning-path", table, 100, job="pruning_path")
    yield from path.for_both_tasks(ANY_SHAPE_FLOOR)


def _scale(shrink: int) -> Iterator[Workload]:
    case = partial(Workload, "scale")
    table = partial(datasets.regression, 2_000_000 // shrink, 40, np.float64)
    tenfold = partial(datasets.regression, 10_000_000 // shrink)
    mapped = partial(datasets.memory_map, 50_000_000 // shrink)
    for workload in (
        case("memory", table, params={"max_depth": 12}),
        case("depth-10-tenfold", tenfold, params={"max_depth": 10}, huge=True),
        case("full-tenfold", tenfold, huge=True),
        case("mapped", mapped, params={"max_depth": 10}, huge=True),
    ):
        yield from workload.for_both_tasks()


def _forests(table: Workload, n_cells: int) -> Iterator[Workload]:
    """Both kinds of forest on a table. Other draws give other training errors."""
    params = {"n_estimators": FEW_TREES if n_cells > FEW_TREES_ABOVE_CELLS else USUAL_TREES}
    base = replace(table, params=params, compare_errors=False)
    yield replace(base, section="forests", name=f"forest-{table.name}", job="forest")
    yield replace(base, section="extra", name=f"extra-{table.name}", job="extra_trees")


def _made_up_forests(shrink: int) -> Iterator[Workload]:
    for name, n_rows in ("classes", 200_000), ("regression", 100_000):
        table = Workload("forests", name, partial(datasets.regression, n_rows // shrink))
        yield from _forests(table.with_classes() if name == "classes" else table, 20 * n_rows)
    # Each tree draws 63% of the rows, and has two nodes for each, which makes two million in all.
    load, params = partial(datasets.regression, 16_000 // shrink), {"n_estimators": USUAL_TREES}
    yield Workload("scale", "two-million-nodes", load, params=params, job="saving")


def _real_table(path: Path, shrink: int) -> Iterator[Workload]:
    X, y, *_ = real_tables.frame(path)
    name, classify = path.stem, not real_tables.is_regression(y)
    step = max(1, min(shrink, len(X) // 1_000))
    frame, coded = partial(real_tables.frame, path, step), partial(real_tables.coded, path, step)
    case = partial(Workload, classify=classify, huge=X.size > MOST_USUAL_CELLS)
    if len(X) >= FEWEST_REAL_ROWS:
        traits: tuple[Trait, ...] = ("many_classes",) if classify and y.nunique() > 2 else ()
        filled = partial(real_tables.without_gaps, path, step)
        yield from _forests(case("forests", name, filled, traits=traits, huge=False), X.size)
        if X.select_dtypes("number").isna().any(axis=None):
            traits += ("nan",)
        yield case("tables", name, coded, HIGHER_FLOORS.get(name, REAL_TABLE_FLOOR), traits=traits)
        if not real_tables.text_columns(X).empty:
            floor = HIGHER_FLOORS.get(f"{name}-frame", ANY_SHAPE_FLOOR)
            yield case("frames", f"{name}-frame", frame, floor, traits=("frame",))
    if name in {"flights", "ames"}:
        yield case("search", f"{name}-path", frame, job="path_search")
        rpart_defaults = {"min_samples_split": 20, "min_samples_leaf": 7}
        yield case("search", f"{name}-path-leaf-7", frame, params=rpart_defaults, job="path_search")
    if name == "boston":
        part = partial(real_tables.training_part, path)
        yield case("search", "boston-grid", part, 50, job="grid_search")
