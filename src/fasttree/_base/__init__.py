"""What the estimators share."""

from fasttree._base.classifier import BaseClassifier, BaseTreeClassifier
from fasttree._base.estimator import BaseTree, Training
from fasttree._base.model import BaseModel, Classes
from fasttree._base.regressor import BaseRegressor, BaseTreeRegressor

__all__ = [
    "BaseClassifier",
    "BaseModel",
    "BaseRegressor",
    "BaseTree",
    "BaseTreeClassifier",
    "BaseTreeRegressor",
    "Classes",
    "Training",
]
