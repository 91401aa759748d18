"""A fitted tree, its growth and its pruning."""

from fasttree._tree.tree import Tree

__all__ = ["Tree"]
