"""What the tree estimators share."""

from fasttree._base.classifier import BaseTreeClassifier
from fasttree._base.estimator import BaseTree, Classes, Training

__all__ = ["BaseTree", "BaseTreeClassifier", "Classes", "Training"]
