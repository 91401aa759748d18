"""Exact decision trees for large tables."""

from fasttree._best_split import Split, best_split
from fasttree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._competing import competing_splits
from fasttree._forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fasttree._id3 import ID3Classifier
from fasttree._information import (
    conditional_entropy,
    entropy,
    gain_ratio,
    gini,
    information_gain,
    joint_entropy,
)
from fasttree._lookahead import LookaheadTreeClassifier, LookaheadTreeRegressor
from fasttree._search import TreeSearchCV
from fasttree._shap import shap_values
from fasttree._storage.files import load, save
from fasttree._tree import Tree
from fasttree.export._explain import explain
from fasttree.export._graphviz import export_graphviz
from fasttree.export._onnx.model import export_onnx
from fasttree.export._report import leaf_report
from fasttree.export._rules import export_rules
from fasttree.export._sql.expression import export_sql
from fasttree.export._text import export_text
from fasttree.plot._boundary import plot_decision_boundary
from fasttree.plot._pruning import plot_pruning
from fasttree.plot._tree import plot_tree

__version__ = "0.1.0"

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ID3Classifier",
    "LookaheadTreeClassifier",
    "LookaheadTreeRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Split",
    "Tree",
    "TreeSearchCV",
    "best_split",
    "competing_splits",
    "conditional_entropy",
    "entropy",
    "explain",
    "export_graphviz",
    "export_onnx",
    "export_rules",
    "export_sql",
    "export_text",
    "gain_ratio",
    "gini",
    "information_gain",
    "joint_entropy",
    "leaf_report",
    "load",
    "plot_decision_boundary",
    "plot_pruning",
    "plot_tree",
    "save",
    "shap_values",
]
