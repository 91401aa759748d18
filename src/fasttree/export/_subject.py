"""The tree that a view is about, with the model in which it was found."""

from collections.abc import Iterable
from typing import Any

from fasttree._describe.named import NamedTree
from fasttree._unwrap import unwrap


class Subject(NamedTree):
    """The named tree of an estimator, or of a Pipeline or search that ends in one."""

    def __init__(
        self,
        model: Any,
        feature_names: Iterable[Any] | None = None,
        class_names: Any = None,
        unnamed: str = "x{}",
    ) -> None:
        self.estimator, self.transformers = unwrap(model)
        tree, schema = self.estimator.tree_, self.estimator.schema_
        classes = self.estimator._class_lists()
        super().__init__(tree, schema, classes, feature_names, class_names, unnamed)
        # "balanced" keeps the total weight, so the nodes of a lone leaf show no sign of it.
        self.is_weighted |= getattr(self.estimator, "class_weight", None) is not None

    def _fitted_names(self) -> list[str]:
        if self.schema.names is not None:
            return super()._fitted_names()
        names = None
        try:
            for transformer in self.transformers:
                names = transformer.get_feature_names_out(names)
        except AttributeError:  # a transformer need not name its output
            return []
        return [] if names is None else [*map(str, names)]

    def transform(self, X: Any) -> Any:
        """Rows as the tree receives them, after the Pipeline's earlier steps."""
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X
