"""Choosing a tree's parameters by cross-validation."""

from fasttree._search.search import TreeSearchCV

__all__ = ["TreeSearchCV"]
