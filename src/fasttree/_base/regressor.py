"""What every model of numbers does: read its targets, predict, and score."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import r2_score

from fasttree._base.dask_tables import lazy_on_dask
from fasttree._base.editing import EditableTree
from fasttree._base.model import BaseModel, Classes
from fasttree._core.records import Targets
from fasttree._input.frames import is_dask
from fasttree._input.targets import read_values, read_weights


class BaseRegressor(BaseModel):
    """What follows from a subclass's `predict` and `criterion`."""

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², averaged over the outputs.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
            1 for perfect predictions, and 0 for those no better than the mean of y.
        """
        if is_dask(X):
            from fasttree._distributed.predictions import r2

            return r2(self, X, y, sample_weight)
        predicted = self.predict(X)
        truth = read_values(y, len(predicted)).values.T
        weights = read_weights(sample_weight, len(predicted))
        return float(r2_score(truth, predicted, sample_weight=weights))

    def _read_targets(
        self, y: Any, n_rows: int, sample_weight: Any, fitted: Classes = None
    ) -> tuple[Targets, Classes]:
        poisson = self.criterion == "poisson"
        return read_values(y, n_rows, sample_weight, poisson=poisson), None


class BaseTreeRegressor(BaseRegressor, EditableTree):
    """Predictions from the values in a tree's nodes."""

    @lazy_on_dask
    def predict(self, X: Any, check_input: bool = True) -> NDArray[np.float64]:
        """Predict the value of each row's leaf.

        Parameters
        ----------
        X, check_input
            As for `apply`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions.
        """
        nodes, value = self._route(X), self.tree_.value
        return value.take(nodes) if self.n_outputs_ == 1 else value[:, :, 0].take(nodes, axis=0)


def current_criterion(criterion: str) -> str:
    """A constructor's `criterion`, with scikit-learn's deprecated name replaced."""
    if not (isinstance(criterion, str) and criterion == "friedman_mse"):
        return criterion
    warnings.warn(
        'criterion="friedman_mse" is deprecated. Use "squared_error", which finds the same splits.',
        FutureWarning,
        stacklevel=3,
    )
    return "squared_error"
