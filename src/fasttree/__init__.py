"""Exact decision trees for large tables."""
