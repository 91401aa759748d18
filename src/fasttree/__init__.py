"""Exact decision trees for large tables."""

from fasttree._information import (
    conditional_entropy,
    entropy,
    gain_ratio,
    gini,
    information_gain,
    joint_entropy,
)

__all__ = [
    "conditional_entropy",
    "entropy",
    "gain_ratio",
    "gini",
    "information_gain",
    "joint_entropy",
]
