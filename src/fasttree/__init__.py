"""Exact decision trees for large tables."""

from fasttree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._id3 import ID3Classifier
from fasttree._information import (
    conditional_entropy,
    entropy,
    gain_ratio,
    gini,
    information_gain,
    joint_entropy,
)
from fasttree._tree import Tree

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ID3Classifier",
    "Tree",
    "conditional_entropy",
    "entropy",
    "gain_ratio",
    "gini",
    "information_gain",
    "joint_entropy",
]
