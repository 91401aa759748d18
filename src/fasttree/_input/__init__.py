"""Turns what users bring into the tables and targets that the kernels read."""
