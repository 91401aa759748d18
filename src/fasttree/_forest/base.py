"""What every forest does: fit its members, and ask them."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from fasttree._base import BaseModel
from fasttree._base.model import data_attributes
from fasttree._cart import BaseCart
from fasttree._forest.growing import Recipe, grow_trees
from fasttree._forest.sampling import Sampling
from fasttree._tree.samples import SharedTable


class BaseForest(BaseModel):
    """The methods shared by random forests and extra trees."""

    _member_type: ClassVar[type[BaseCart]]
    _splitter: ClassVar[str]

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees on the rows of X."""
        self._check_parameters(vars(self))
        names = self._member_type._constraints.keys() - {
            "splitter",
            "class_weight",
            "verbose",
            "random_state",
        }
        template = self._member_type(
            splitter=self._splitter, random_state=0, **{name: getattr(self, name) for name in names}
        )
        table, schema = template._read_training(X)
        targets, classes = self._read_targets(y, table.n_rows, sample_weight)
        sampling = (
            Sampling.bootstrap(targets, self.max_samples)
            if self.bootstrap
            else Sampling(table.n_rows)
        )
        seeds = (
            check_random_state(self.random_state)
            .randint(2**31 - 1, size=self.n_estimators)
            .tolist()
        )
        recipe = Recipe(
            SharedTable(table),
            targets,
            template._rules(table, targets),
            sampling,
            self.ccp_alpha,
            False,
        )
        trees = grow_trees(recipe, seeds, self.n_jobs, verbose=bool(self.verbose))
        shared = vars(template._adopt(trees[0], schema, classes))
        members = [object.__new__(self._member_type) for _ in trees]
        for member, tree, seed in zip(members, trees, seeds, strict=True):
            vars(member).update(shared, tree_=tree, random_state=seed)
        vars(self).update(
            data_attributes(schema, classes, len(targets.values)), estimators_=members
        )
        return self

    def _mean_value(self, X: Any) -> NDArray[np.float64]:
        self._require_fit()
        table, trees = self._read(X), [member.tree_ for member in self.estimators_]
        mean: NDArray[np.float64] = sum(tree.value[tree.route(table)] for tree in trees) / len(
            trees
        )
        return mean

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")
