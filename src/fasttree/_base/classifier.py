"""What every model of labels does: predict classes and their probabilities, and score them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from fasttree._base.dask_tables import lazy_on_dask
from fasttree._base.editing import EditableTree
from fasttree._base.model import BaseModel, Classes
from fasttree._core.records import Targets
from fasttree._input.frames import is_dask
from fasttree._input.targets import label_codes, read_labels, read_weights
from fasttree._tree.tree import likeliest


class BaseClassifier(BaseModel):
    """What follows from a subclass's `predict` and `predict_proba`."""

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> NDArray[np.float64] | list[NDArray[np.float64]]:
        """Predict the natural logarithm of each class's probability, with -inf for zero.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of one for each output
            Log-probabilities, in the order of `classes_`.
        """
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [*map(np.log, shares)] if isinstance(shares, list) else np.log(shares)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy: the share of rows for which every output is predicted rightly.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. A label that the model has not seen counts as a miss.

        Returns
        -------
        float
            The accuracy, from 0 to 1.
        """
        if is_dask(X):
            from fasttree._distributed.predictions import accuracy

            return accuracy(self, X, y, sample_weight)
        predicted, classes = self.predict(X), self._class_lists()
        n_rows = len(predicted)
        truth = label_codes(y, classes, n_rows)
        if (truth < 0).all():
            _check_comparable(np.asarray(y, object).flat[0], classes[0])
        hits = (truth == label_codes(predicted, classes, n_rows)).all(axis=0)
        return float(np.average(hits, weights=read_weights(sample_weight, n_rows)))

    def _by_output(
        self, shares: NDArray[np.float64]
    ) -> NDArray[np.float64] | list[NDArray[np.float64]]:
        """Shares in the shape (rows, outputs, classes), as `predict_proba` returns them."""
        if self.n_outputs_ == 1:
            return shares[:, 0]
        return [shares[:, output, :count] for output, count in enumerate(self.n_classes_)]

    def _labels(self, codes: NDArray[np.intp]) -> NDArray[Any]:
        if self.n_outputs_ == 1:
            labels: NDArray[Any] = self.classes_[codes[:, 0]]
            return labels
        # A common dtype would turn one output's numbers into another's text.
        one_kind = len({classes.dtype.kind for classes in self.classes_}) == 1
        columns = [classes[codes[:, output]] for output, classes in enumerate(self.classes_)]
        return np.stack(columns, axis=1, dtype=None if one_kind else object)

    def _read_targets(
        self, y: Any, n_rows: int, sample_weight: Any, fitted: Classes = None
    ) -> tuple[Targets, Classes]:
        return read_labels(y, n_rows, sample_weight, self.class_weight, fitted)

    def _class_lists(self) -> list[NDArray[Any]]:
        return [self.classes_] if self.n_outputs_ == 1 else list(self.classes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class BaseTreeClassifier(BaseClassifier, EditableTree):
    """Labels and probabilities from the class shares in a tree's nodes.

    A subclass lists `ClassifierMixin`, or a class that has it, after this one.
    """

    @lazy_on_dask
    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """Predict each row's likeliest class, the first in `classes_` on a tie.

        Parameters
        ----------
        X, check_input
            As for `apply`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The labels.
        """
        nodes, value = self._route(X), self.tree_.value
        # Decide once a row or once a node, whichever are fewer.
        if len(nodes) <= len(value):
            return self._labels(likeliest(value.take(nodes, axis=0)))
        return np.asarray(self._labels(self.tree_.winners).take(nodes, axis=0))

    @lazy_on_dask
    def predict_proba(
        self, X: Any, check_input: bool = True
    ) -> NDArray[np.float64] | list[NDArray[np.float64]]:
        """Predict each class's share of the training weight in the row's leaf.

        Parameters
        ----------
        X, check_input
            As for `apply`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of one for each output
            Probabilities, in the order of `classes_`.
        """
        nodes = self._route(X)
        return self._by_output(self.tree_.value.take(nodes, axis=0))


def _check_comparable(label: Any, classes: NDArray[Any]) -> None:
    """Text never equals a number, so an accuracy of 0 would say nothing of the model."""
    if all(isinstance(known, str) != isinstance(label, str) for known in classes):
        raise ValueError(
            f"y holds labels such as {label!r:.80}, but the model's are of another type: "
            f"{classes.tolist()!r:.200}. Convert y to the type that the model was fitted on."
        )
