"""Kernels for fitted trees: routing, topology, pruning and held-out scores."""
