"""Random forests and extra trees."""

from fasttree._forest.base import BaseForest
from fasttree._forest.classifiers import ExtraTreesClassifier, RandomForestClassifier
from fasttree._forest.regressors import ExtraTreesRegressor, RandomForestRegressor

__all__ = [
    "BaseForest",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
